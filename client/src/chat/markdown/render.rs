//! Turns Markdown into styled lines.

use std::ops::Range;

use anstyle::Style;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::table::Table;
use crate::chat::highlight::Highlighter;
use crate::output::{CYAN, DIM, PLAIN};
use crate::ui::Line;

/// Deeper lists and quotes are not indented further.
const MAX_DEPTH: usize = 12;

/// The lines of a text, and where its parts begin.
#[derive(Default)]
pub struct Rendered {
    pub lines: Vec<Line>,
    /// The start of each outermost block.
    pub blocks: Vec<BlockStart>,
    /// The first line of each table.
    pub tables: Vec<usize>,
}

/// Where a block starts.
#[derive(Clone, Copy, Default)]
pub struct BlockStart {
    /// The byte offset in the text.
    pub offset: usize,
    /// The index in [`Rendered::lines`].
    pub line: usize,
}

/// Lays out a text for a screen of this width.
pub fn render(text: &str, width: usize, highlighter: &mut Highlighter) -> Rendered {
    let mut renderer = Renderer {
        out: Rendered::default(),
        width,
        highlighter,
        line: Line::default(),
        styles: Vec::new(),
        margins: Vec::new(),
        numbers: Vec::new(),
        links: Vec::new(),
        code: None,
        table: None,
    };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut covered = 0;
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        if renderer.styles.is_empty() {
            renderer.definitions(text, covered..range.start.max(covered));
            renderer.begin_block(text, range.start);
            covered = range.end;
        }
        let mark = |length: usize| Event::Text(text[range.start..][..length].into());
        renderer.take(match event {
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis)
                if is_in_path(text, &range) =>
            {
                mark(1)
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_in_path(text, &range) => {
                mark(2)
            }
            event => event,
        });
    }
    renderer.definitions(text, covered..text.len());
    renderer.out
}

/// Returns whether emphasis is really part of a path, as in `__init__.py` or `a/*.rs and b/*.rs`.
fn is_in_path(text: &str, marked: &Range<usize>) -> bool {
    let extension = text[marked.end..].strip_prefix('.').unwrap_or_default();
    text[..marked.start].ends_with('/')
        || extension.starts_with(|first: char| first.is_ascii_lowercase())
}

struct Renderer<'a> {
    out: Rendered,
    width: usize,
    highlighter: &'a mut Highlighter,
    /// The line that is being written.
    line: Line,
    /// One for each open tag.
    styles: Vec<Style>,
    /// One for each open item or quote.
    margins: Vec<Margin>,
    /// The next number of each open list, or `None` for a list with bullets.
    numbers: Vec<Option<u64>>,
    links: Vec<OpenLink>,
    code: Option<OpenCode>,
    table: Option<Table>,
}

/// What the lines of an item or a quote start with.
struct Margin {
    next: Line,
    later: Line,
}

struct OpenLink {
    target: String,
    text: String,
}

#[derive(Default)]
struct OpenCode {
    language: String,
    text: String,
}

impl Renderer<'_> {
    fn begin_block(&mut self, text: &str, at: usize) {
        if !self.out.blocks.is_empty() {
            self.out.lines.push(Line::default());
        }
        self.out.blocks.push(BlockStart {
            offset: text[..at].rfind('\n').map_or(0, |end| end + 1),
            line: self.out.lines.len(),
        });
    }

    /// Shows the targets of links, which the parser passes over. The links themselves may have
    /// been printed long ago.
    fn definitions(&mut self, text: &str, between_blocks: Range<usize>) {
        let gap = &text[between_blocks.clone()];
        if let Some(start) = gap.find('[') {
            self.begin_block(text, between_blocks.start + start);
            for line in gap.trim().lines() {
                self.emit(Line::of(DIM, line));
            }
        }
    }

    fn take(&mut self, event: Event<'_>) {
        let style = self.styles.last().copied().unwrap_or(PLAIN);
        match event {
            Event::Start(tag) => {
                let style = self.start(tag, style);
                self.styles.push(style);
            }
            Event::End(tag) => {
                self.styles.pop();
                self.end(tag);
            }
            Event::Text(text) | Event::InlineHtml(text) => match &mut self.code {
                Some(code) => code.text.push_str(&text),
                None => self.write(style, &text),
            },
            Event::Code(text) => self.write(style.fg_color(CYAN.get_fg_color()), &text),
            Event::Html(text) => {
                for line in text.lines() {
                    self.emit(Line::of(style, line));
                }
            }
            // A model that breaks a line means it.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_line();
                self.emit(Line::of(DIM, "────────"));
            }
            Event::TaskListMarker(is_done) => {
                self.write(style, if is_done { "[x] " } else { "[ ] " });
            }
            _ => {}
        }
    }

    /// Opens a tag, and returns the style of what is inside it.
    fn start(&mut self, tag: Tag<'_>, style: Style) -> Style {
        match tag {
            Tag::Emphasis => style.italic(),
            Tag::Strong | Tag::TableHead => style.bold(),
            Tag::Strikethrough => style.strikethrough(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(OpenLink {
                    target: dest_url.into_string(),
                    text: String::new(),
                });
                style.underline()
            }
            Tag::Heading { level, .. } => {
                self.end_line();
                match level {
                    HeadingLevel::H1 => style.bold().underline(),
                    _ => style.bold(),
                }
            }
            block => {
                self.end_line();
                self.start_block(block);
                style
            }
        }
    }

    fn start_block(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::BlockQuote(_) => self.margins.push(Margin {
                next: Line::of(DIM, "│ "),
                later: Line::of(DIM, "│ "),
            }),
            Tag::List(first) => self.numbers.push(first),
            Tag::Item => {
                let mut mark = String::from("• ");
                if let Some(Some(number)) = self.numbers.last_mut() {
                    mark = format!("{number}. ");
                    *number += 1;
                }
                self.margins.push(Margin {
                    next: Line::of(PLAIN, &mark),
                    later: Line::of(PLAIN, " ".repeat(mark.chars().count())),
                });
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = info.split([' ', ',', ':']).next().unwrap_or_default();
                self.code = Some(OpenCode {
                    language: language.to_lowercase(),
                    text: String::new(),
                });
            }
            Tag::CodeBlock(_) => self.code = Some(OpenCode::default()),
            Tag::Table(alignments) => {
                self.out.tables.push(self.out.lines.len());
                self.table = Some(Table::new(alignments));
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            // The target always shows, so that a link cannot pass for another.
            TagEnd::Link | TagEnd::Image => {
                if let Some(link) = self.links.pop()
                    && link.target != link.text
                {
                    self.line.push(DIM, format!(" ({})", link.target));
                }
            }
            TagEnd::CodeBlock => {
                let code = self.code.take().unwrap_or_default();
                for line in self.highlighter.lines(&code.language, &code.text) {
                    self.emit(line.verbatim());
                }
            }
            TagEnd::TableCell => {
                if let Some(table) = &mut self.table {
                    table.push(std::mem::take(&mut self.line));
                }
            }
            TagEnd::Table => {
                let indent = self.margins.iter().map(|margin| margin.later.width()).sum();
                if let Some(table) = self.table.take() {
                    for line in table.lines(self.width.saturating_sub(indent)) {
                        self.emit(line);
                    }
                }
            }
            TagEnd::List(_) => _ = self.numbers.pop(),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                // An empty item still shows its mark.
                if self
                    .margins
                    .last()
                    .is_some_and(|margin| margin.next != margin.later)
                {
                    self.emit(Line::default());
                }
                self.margins.pop();
            }
            _ => self.end_line(),
        }
    }

    fn write(&mut self, style: Style, text: &str) {
        if let Some(link) = self.links.last_mut() {
            link.text.push_str(text);
        }
        self.line.push(style, text);
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let line = std::mem::take(&mut self.line);
            self.emit(line);
        }
    }

    fn emit(&mut self, mut line: Line) {
        for margin in self.margins.iter_mut().take(MAX_DEPTH).rev() {
            line = line.under(&margin.next, &margin.later);
            margin.next.clone_from(&margin.later);
        }
        self.out.lines.push(line);
    }
}

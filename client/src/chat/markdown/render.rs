use std::ops::Range;

use anstyle::Style;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::table::Table;
use crate::chat::highlight::Highlighter;
use crate::output::{CYAN, DIM, PLAIN};
use crate::ui::Line;

/// Deeper lists and quotes are not indented further.
const MAX_DEPTH: usize = 12;

#[derive(Default)]
pub struct Rendered {
    pub lines: Vec<Line>,
    /// Where each outermost block starts, in the text and in `lines`.
    pub blocks: Vec<(usize, usize)>,
    /// The first line of each table.
    pub tables: Vec<usize>,
}

struct Renderer<'a> {
    out: Rendered,
    width: usize,
    highlighter: &'a mut Highlighter,
    line: Line,
    /// One for each open tag.
    styles: Vec<Style>,
    /// For each open item or quote: what its next line starts with, and what later ones do.
    margins: Vec<(Line, Line)>,
    /// The next number of each open list.
    numbers: Vec<Option<u64>>,
    /// Each open link's target and its text so far.
    links: Vec<(String, String)>,
    /// An open block's language and its code so far.
    code: Option<(String, String)>,
    table: Option<Table>,
}

pub fn render(text: &str, width: usize, highlighter: &mut Highlighter) -> Rendered {
    let (out, line, styles, margins, numbers, links, code, table) = Default::default();
    let mut renderer = Renderer {
        out,
        width,
        highlighter,
        line,
        styles,
        margins,
        numbers,
        links,
        code,
        table,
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
        match event {
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis)
                if is_in_path(text, &range) =>
            {
                renderer.take(Event::Text(text[range.start..][..1].into()));
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_in_path(text, &range) => {
                renderer.take(Event::Text(text[range.start..][..2].into()));
            }
            event => renderer.take(event),
        }
    }
    renderer.definitions(text, covered..text.len());
    renderer.out
}

/// To Markdown, `__init__.py` and `src/*.rs and lib/*.rs` have emphasis.
fn is_in_path(text: &str, marked: &Range<usize>) -> bool {
    let extension = text[marked.end..].strip_prefix('.');
    text[..marked.start].ends_with('/')
        || extension.is_some_and(|it| it.starts_with(|it: char| it.is_ascii_lowercase()))
}

impl Renderer<'_> {
    fn begin_block(&mut self, text: &str, at: usize) {
        let Rendered { lines, blocks, .. } = &mut self.out;
        lines.extend((!blocks.is_empty()).then(Line::default));
        blocks.push((text[..at].rfind('\n').map_or(0, |end| end + 1), lines.len()));
    }

    /// The targets of links, which the parser passes over. Their links may have been printed long
    /// ago.
    fn definitions(&mut self, text: &str, between_blocks: Range<usize>) {
        let gap = &text[between_blocks.clone()];
        if let Some(start) = gap.find('[') {
            self.begin_block(text, between_blocks.start + start);
            gap.trim()
                .lines()
                .for_each(|line| self.emit(Line::of(DIM, line)));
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
                Some((_, code)) => code.push_str(&text),
                None => self.write(style, &text),
            },
            Event::Code(text) => self.write(style.fg_color(CYAN.get_fg_color()), &text),
            Event::Html(text) => text
                .lines()
                .for_each(|line| self.emit(Line::of(style, line))),
            // A model that breaks a line means it.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_line();
                self.emit(Line::of(DIM, "────────"));
            }
            Event::TaskListMarker(is_done) => {
                self.write(style, if is_done { "[x] " } else { "[ ] " })
            }
            _ => {}
        }
    }

    /// Returns the style of what is inside.
    fn start(&mut self, tag: Tag<'_>, style: Style) -> Style {
        match tag {
            Tag::Emphasis => return style.italic(),
            Tag::Strong | Tag::TableHead => return style.bold(),
            Tag::Strikethrough => return style.strikethrough(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), String::new()));
                return style.underline();
            }
            _ => self.end_line(),
        }
        match tag {
            Tag::Heading {
                level: HeadingLevel::H1,
                ..
            } => return style.bold().underline(),
            Tag::Heading { .. } => return style.bold(),
            Tag::BlockQuote(_) => self
                .margins
                .push((Line::of(DIM, "│ "), Line::of(DIM, "│ "))),
            Tag::List(first) => self.numbers.push(first),
            Tag::Item => {
                let number = self.numbers.last_mut().and_then(Option::as_mut);
                let mark = number.map_or("• ".into(), |next| {
                    format!("{}. ", std::mem::replace(next, *next + 1))
                });
                self.margins.push((
                    Line::of(PLAIN, &mark),
                    Line::of(PLAIN, " ".repeat(mark.chars().count())),
                ));
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(about)) => {
                self.code = Some((
                    about
                        .split([' ', ',', ':'])
                        .next()
                        .unwrap_or_default()
                        .to_lowercase(),
                    String::new(),
                ));
            }
            Tag::CodeBlock(_) => self.code = Some(Default::default()),
            Tag::Table(alignments) => {
                self.out.tables.push(self.out.lines.len());
                self.table = Some(Table::new(alignments));
            }
            _ => {}
        }
        style
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            // The target always shows, so that a link cannot pass for another.
            TagEnd::Link | TagEnd::Image => {
                if let Some((target, _)) = self.links.pop().filter(|(target, text)| target != text)
                {
                    self.line.push(DIM, format!(" ({target})"));
                }
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                self.highlighter
                    .lines(&language, &code)
                    .into_iter()
                    .for_each(|line| self.emit(line.verbatim()));
            }
            TagEnd::TableCell => self
                .table
                .iter_mut()
                .for_each(|table| table.push(std::mem::take(&mut self.line))),
            TagEnd::Table => {
                let room = self
                    .width
                    .saturating_sub(self.margins.iter().map(|(_, hang)| hang.width()).sum());
                self.table
                    .take()
                    .into_iter()
                    .flat_map(|table| table.lines(room))
                    .for_each(|line| self.emit(line));
            }
            TagEnd::List(_) => _ = self.numbers.pop(),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                if self
                    .margins
                    .last()
                    .is_some_and(|(first, hang)| first != hang)
                {
                    self.emit(Line::default());
                }
                self.margins.pop();
            }
            _ => self.end_line(),
        }
    }

    fn write(&mut self, style: Style, text: &str) {
        self.links
            .last_mut()
            .into_iter()
            .for_each(|(_, shown)| shown.push_str(text));
        self.line.push(style, text);
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let line = std::mem::take(&mut self.line);
            self.emit(line);
        }
    }

    fn emit(&mut self, line: Line) {
        let margins = self.margins.iter_mut().take(MAX_DEPTH).rev();
        let line = margins.fold(line, |line, (first, hang)| {
            line.under(&std::mem::replace(first, hang.clone()), hang)
        });
        self.out.lines.push(line);
    }
}

//! What a page says, without what surrounds it.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};
use serde::{Deserialize, Serialize};
use url::{Position, Url};
use wstack_api::{Error, Result};

const UNREAD: [&str; 12] = [
    "head", "script", "noscript", "style", "template", "svg", "canvas", "iframe", "nav", "select",
    "dialog", "button",
];
const BLOCKS: &str = "address article blockquote br dd div dl dt figure footer h1 h2 h3 h4 h5 h6 header hr li main ol \
                      p pre section table tr ul";

#[derive(Serialize, Deserialize)]
pub struct Conversion {
    pub address: String,
    pub is_plain: bool,
}

impl Conversion {
    pub fn perform(self, html: &[u8]) -> Result<String> {
        let tree = parse(html)?;
        let root = tree.root();
        let named = |name: &'static str| root.find(|it| it.tag_name() == Some(name));
        let main = root
            .find(|it| it.tag_name() == Some("main") || it.attr("role").as_deref() == Some("main"));
        let content = main
            .filter(|main| !plain(main).is_empty())
            .or(named("body"));
        let Some(content) = content else {
            return Ok(String::new());
        };
        let text = if self.is_plain {
            plain(&content)
        } else {
            let page = Url::parse(&self.address).map_err(Error::invalid)?;
            let base = named("base").and_then(|it| page.join(&it.attr("href")?).ok());
            markdown(base.unwrap_or(page))
                .convert(&content)
                .map_err(Error::failed)?
        };
        let title = named("head").and_then(|head| head.find(|it| it.tag_name() == Some("title")));
        let title = title
            .map(|it| one_line(&it))
            .filter(|it| !it.is_empty() && !text.is_empty() && !text.starts_with("# "));
        Ok(match title {
            Some(title) if !text.starts_with(&title) => {
                format!("{}{title}\n\n{text}", if self.is_plain { "" } else { "# " })
            }
            _ => text,
        })
    }
}

pub fn parse(html: &[u8]) -> Result<htmd::node::Tree> {
    HtmlToMarkdown::new()
        .html_to_tree(&String::from_utf8_lossy(html))
        .map_err(Error::failed)
}

/// Links become absolute, so that they can be fetched as they stand. Those within the page only
/// cost tokens.
fn markdown(base: Url) -> HtmlToMarkdown {
    let link = move |handlers: &dyn Handlers, element: &Element<'_>| -> Option<HandlerResult> {
        let (node, is_image) = (element.node, element.tag == "img");
        let text = match is_image {
            true => node.attr("alt")?.trim().to_owned(),
            false => handlers.walk_children_content(node, element.context),
        };
        let target = node
            .attr(if is_image { "src" } else { "href" })
            .filter(|it| !it.starts_with('#'));
        let target = target
            .and_then(|it| base.join(&it).ok())
            .filter(|it| it.scheme().starts_with("http"));
        let target = target.filter(|it| it[..Position::AfterQuery] != base[..Position::AfterQuery]);
        Some(
            match target.filter(|_| !text.trim().is_empty() && !element.context.literal) {
                Some(target) => {
                    let label = text.split_whitespace().collect::<Vec<_>>().join(" ");
                    let space = |is_there: bool| if is_there { " " } else { "" };
                    let (before, after) =
                        (space(text.starts_with(' ')), space(text.ends_with(' ')));
                    format!(
                        "{before}{}[{label}]({target}){after}",
                        if is_image { "!" } else { "" }
                    )
                    .into()
                }
                None => text.into(),
            },
        )
    };
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(UNREAD.into())
        .add_handler(vec!["a", "img"], link)
        .build()
}

pub fn one_line(node: &Node<'_>) -> String {
    plain(node).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn plain(node: &Node<'_>) -> String {
    let mut text = String::new();
    add_text(node, false, &mut text);
    text.trim().into()
}

fn add_text(node: &Node<'_>, is_preformatted: bool, text: &mut String) {
    let name = node.tag_name().unwrap_or_default();
    if UNREAD.contains(&name) {
        return;
    }
    let end_line = |text: &mut String| {
        if BLOCKS.split(' ').any(|block| block == name) && !text.ends_with('\n') {
            text.truncate(text.trim_end_matches([' ', '\t']).len());
            text.push('\n');
        }
    };
    end_line(text);
    for character in node.text().as_deref().unwrap_or_default().chars() {
        if is_preformatted || !character.is_ascii_whitespace() {
            text.push(character);
        } else if !text.ends_with([' ', '\t', '\n']) {
            text.push(' ');
        }
    }
    node.children()
        .iter()
        .for_each(|child| add_text(&child, is_preformatted || name == "pre", text));
    text.extend(matches!(name, "td" | "th").then_some('\t'));
    end_line(text);
}

//! An editor's prompt, as the text that the model gets.

use std::path::Path;

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use percent_encoding::percent_decode_str;
use wstack_protocol::{Error, Result};

use super::fenced;

/// A mention stays where it was typed, and what is attached to it follows at the end.
pub fn text_of(blocks: &[ContentBlock]) -> Result<String> {
    let (mut text, mut attached) = (String::new(), String::new());
    let mut follows_mention = false;
    for block in blocks {
        let (piece, is_mention) = match block {
            ContentBlock::Text(words) => (words.text.clone(), false),
            ContentBlock::ResourceLink(link) => (format!("@{}", place(&link.uri)), true),
            ContentBlock::Resource(embedded) => match &embedded.resource {
                EmbeddedResourceResource::TextResourceContents(it) => {
                    attached += &format!("\n\n{}:\n{}", place(&it.uri), fenced("", &it.text));
                    (format!("@{}", place(&it.uri)), true)
                }
                // `read` can open a picture that is in a file.
                EmbeddedResourceResource::BlobResourceContents(it)
                    if it.uri.starts_with("file://") =>
                {
                    (format!("@{}", place(&it.uri)), true)
                }
                _ => return Err(not_text()),
            },
            _ => return Err(not_text()),
        };
        let touches = !text.is_empty()
            && !text.ends_with(char::is_whitespace)
            && !piece.starts_with(char::is_whitespace);
        if touches {
            text.push(if is_mention || follows_mention {
                ' '
            } else {
                '\n'
            });
        }
        text += &piece;
        follows_mention = is_mention;
    }
    Ok(text + &attached)
}

fn not_text() -> Error {
    Error::invalid("a prompt can hold only text and files")
        .hint("save a picture in the project, and mention its path")
}

/// A file's path, with the lines that a selection adds after `#`. Any other address stays as it is.
fn place(uri: &str) -> String {
    let Some(path) = uri.strip_prefix("file://") else {
        return uri.into();
    };
    let path =
        percent_decode_str(path.strip_prefix("localhost").unwrap_or(path)).decode_utf8_lossy();
    // On Windows, `/C:/src`.
    path.strip_prefix('/')
        .filter(|rest| Path::new(rest).is_absolute())
        .unwrap_or(&path)
        .into()
}

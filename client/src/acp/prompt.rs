//! An editor's prompt, as the text that the model gets.

use std::path::Path;

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use percent_encoding::percent_decode_str;
use wstack_protocol::{Error, Result};

use super::fenced;

/// Returns the prompt's text. A mention stays where it was typed, and what is attached to it
/// follows at the end.
pub fn text_of(blocks: &[ContentBlock]) -> Result<String> {
    let mut text = String::new();
    let mut attached = String::new();
    let mut follows_mention = false;
    for block in blocks {
        let piece = match block {
            ContentBlock::Text(words) => words.text.clone(),
            ContentBlock::ResourceLink(link) => format!("@{}", place(&link.uri)),
            ContentBlock::Resource(embedded) => match &embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    let place = place(&file.uri);
                    attached += &format!("\n\n{place}:\n{}", fenced("", &file.text));
                    format!("@{place}")
                }
                // The model can open a picture that is in a file.
                EmbeddedResourceResource::BlobResourceContents(blob)
                    if blob.uri.starts_with("file://") =>
                {
                    format!("@{}", place(&blob.uri))
                }
                _ => return Err(not_text()),
            },
            _ => return Err(not_text()),
        };
        let is_mention = !matches!(block, ContentBlock::Text(_));
        let touches = !text.is_empty()
            && !text.ends_with(char::is_whitespace)
            && !piece.starts_with(char::is_whitespace);
        if touches {
            let is_in_sentence = is_mention || follows_mention;
            text.push(if is_in_sentence { ' ' } else { '\n' });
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

/// Returns a file's path, with the lines that a selection adds after `#`. Any other address stays
/// as it is.
fn place(uri: &str) -> String {
    let Some(path) = uri.strip_prefix("file://") else {
        return uri.into();
    };
    let path = path.strip_prefix("localhost").unwrap_or(path);
    let path = percent_decode_str(path).decode_utf8_lossy();
    // On Windows, a path comes as `/C:/src`.
    match path.strip_prefix('/') {
        Some(rest) if Path::new(rest).is_absolute() => rest.into(),
        _ => path.into_owned(),
    }
}

//! What a model is shown of a server's result.

use std::sync::Arc;

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use wstack_api::{Context, Output, Result};

use crate::Loan;

const MAX_IMAGES: usize = 8;

/// Converts a server's result to text and images, with a remark for each part that is not shown.
pub async fn to_output(result: CallToolResult, cx: &Context) -> Result<Output> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(image) if images.len() < MAX_IMAGES => images.push(image.data),
            ContentBlock::Image(_) => texts.push("[one more image is not shown]".into()),
            ContentBlock::ResourceLink(link) => {
                texts.push(format!("[a link to `{}`: {}]", link.name, link.uri))
            }
            ContentBlock::Resource(embedded) => texts.push(match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("[{uri}]\n{text}")
                }
                _ => "[a binary resource is not shown]".into(),
            }),
            _ => texts.push("[content that is neither text nor an image is not shown]".into()),
        }
    }
    // A server that sends both repeats the structured part in its text.
    if texts.is_empty() {
        texts.extend(result.structured_content.map(|content| content.to_string()));
    }
    let mut output = Output::from(texts.join("\n")).failed_if(result.is_error == Some(true));
    for image in images {
        let attached = cx
            .service::<Arc<dyn Loan>>()?
            .attach(output.clone(), &image, cx)
            .await;
        output = attached.unwrap_or_else(|error| output.with_note(error.message));
    }
    Ok(output)
}

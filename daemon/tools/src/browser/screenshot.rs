//! Pictures of a page.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use wstack_api::{Context, Error, Output, Result};

use super::artifacts;
use super::element::Need;
use super::selector::Selector;
use super::session::Session;
use crate::picture;

/// Providers take no longer side, and an endless page must not fill the memory.
const MAX_SIDE: f64 = 8000.0;

impl Session {
    pub async fn screenshot(
        &mut self,
        selector: Option<Selector>,
        full_page: bool,
        cx: &Context,
    ) -> Result<Output> {
        let bounds = match &selector {
            Some(selector) => Some(
                self.locate(selector, Need::Picture, self.patience)
                    .await?
                    .bounds()
                    .await?,
            ),
            None => None,
        };
        let tab = self.tab()?;
        let metrics = tab.target.call("Page.getLayoutMetrics", json!({})).await?;
        let (view, content) = (&metrics["cssVisualViewport"], &metrics["cssContentSize"]);
        let number = |value: &Value| value.as_f64().unwrap_or_default();
        let (scrolled_x, scrolled_y) = (number(&view["pageX"]), number(&view["pageY"]));
        let (view_width, view_height) = (
            f64::from(self.monitor.viewport.0),
            f64::from(self.monitor.viewport.1),
        );
        let [x, y, width, height] = match bounds {
            Some([(left, right), (top, bottom)]) => [
                scrolled_x + left,
                scrolled_y + top,
                right - left,
                bottom - top,
            ],
            None if full_page => [
                0.0,
                0.0,
                number(&content["width"]),
                number(&content["height"]),
            ],
            None => [scrolled_x, scrolled_y, view_width, view_height],
        };
        let cut = (width.max(height) > MAX_SIDE).then(|| {
            format!(
                "cut from {width:.0}x{height:.0}; scroll on, or give a `selector`, to see the rest"
            )
        });
        let (width, height) = (width.ceil().min(MAX_SIDE), height.ceil().min(MAX_SIDE));
        let params = json!({
            "clip": { "x": x, "y": y, "width": width, "height": height, "scale": 1 },
            "captureBeyondViewport": full_page || width > view_width || height > view_height,
        });
        let encoded: String = tab
            .target
            .get("Page.captureScreenshot", params, "data")
            .await?;
        let png = BASE64_STANDARD.decode(encoded).map_err(Error::failed)?;

        let mut text = format!(
            "Took a {width}x{height} screenshot.\n{}",
            self.whereabouts().await
        );
        if let Some(path) = artifacts::name(&self.id, "png", cx) {
            text += &format!("\nSaved as {}", path.display());
            artifacts::save(path, png.clone()).await?;
        }
        picture::attach(Output::from(text).with_note(cut), png, cx).await
    }
}

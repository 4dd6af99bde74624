//! Takes pictures of a page.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use wstack_api::{Error, Result};

use super::geometry::{Bounds, Viewport};
use super::tab::Tab;

/// The longest side of a picture. Providers take no longer one, and an endless page must not fill
/// the memory.
const MAX_SIDE: f64 = 8000.0;

/// The part of a page that a picture shows.
#[derive(Clone, Copy)]
pub enum Area {
    Viewport,
    FullPage,
    /// The bounds of an element, measured in the viewport.
    Element(Bounds),
}

/// A picture of a page.
pub struct Screenshot {
    pub png: Vec<u8>,
    pub width: f64,
    pub height: f64,
    /// A note for the model, if the area was too large to be shown whole.
    pub note: Option<String>,
}

/// A rectangle, measured from the top left of the whole page.
struct Clip {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

impl Screenshot {
    /// Takes a picture of an area of a tab.
    pub async fn take(tab: &Tab, viewport: Viewport, area: Area) -> Result<Self> {
        let metrics = tab.target.call("Page.getLayoutMetrics", json!({})).await?;
        let Clip {
            x,
            y,
            width,
            height,
        } = clip(area, viewport, &metrics);
        let note = (width.max(height) > MAX_SIDE).then(|| {
            format!(
                "cut from {width:.0}x{height:.0}; scroll on, or give a `selector`, to see the rest"
            )
        });
        let width = width.ceil().min(MAX_SIDE);
        let height = height.ceil().min(MAX_SIDE);
        let is_larger = width > viewport.width.into() || height > viewport.height.into();
        let params = json!({
            "clip": { "x": x, "y": y, "width": width, "height": height, "scale": 1 },
            "captureBeyondViewport": matches!(area, Area::FullPage) || is_larger,
        });
        let encoded: String = tab
            .target
            .get("Page.captureScreenshot", params, "data")
            .await?;
        Ok(Self {
            png: BASE64_STANDARD.decode(encoded).map_err(Error::failed)?,
            width,
            height,
            note,
        })
    }
}

fn clip(area: Area, viewport: Viewport, metrics: &Value) -> Clip {
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    let scroll_x = number(&metrics["cssVisualViewport"]["pageX"]);
    let scroll_y = number(&metrics["cssVisualViewport"]["pageY"]);
    match area {
        Area::Viewport => Clip {
            x: scroll_x,
            y: scroll_y,
            width: viewport.width.into(),
            height: viewport.height.into(),
        },
        Area::FullPage => Clip {
            x: 0.0,
            y: 0.0,
            width: number(&metrics["cssContentSize"]["width"]),
            height: number(&metrics["cssContentSize"]["height"]),
        },
        Area::Element(bounds) => Clip {
            x: scroll_x + bounds.left,
            y: scroll_y + bounds.top,
            width: bounds.right - bounds.left,
            height: bounds.bottom - bounds.top,
        },
    }
}

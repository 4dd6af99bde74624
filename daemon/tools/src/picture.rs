//! Images in a form that every provider takes: a sound PNG or JPEG of modest size.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use serde::{Deserialize, Serialize};
use wstack_api::protocol::Image;
use wstack_api::{Context, Error, Output, Result};

use crate::worker::Work;

/// Anthropic's limit for a request with many images.
const MAX_SIDE: u32 = 2000;
/// A dozen of these, in Base64, stay within Gemini's 20 MB for a request.
const MAX_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Fitted {
    image: Image,
    size: (u32, u32),
    original_size: (u32, u32),
}

pub fn is_picture(bytes: &[u8]) -> bool {
    image::guess_format(bytes).is_ok_and(|format| format.reading_enabled())
}

/// Adds a picture to a tool's output, with a note of its size.
pub async fn attach(mut output: Output, bytes: Vec<u8>, cx: &Context) -> Result<Output> {
    let Fitted {
        image,
        size,
        original_size,
    } = Work::Picture.run(bytes, cx).await?;
    let [shown, original] =
        [size, original_size].map(|(width, height)| format!("{width}x{height}"));
    output.images.push(image);
    Ok(output.with_note(match size == original_size {
        true => format!("an image of {original} pixels"),
        false => format!("an image of {original} pixels, shown at {shown}"),
    }))
}

pub fn fit(bytes: &[u8]) -> Result<Fitted> {
    convert(bytes).map_err(|cause| {
        Error::invalid(format!("the image cannot be read: {cause}"))
            .hint("it may be damaged, incomplete or too large")
    })
}

fn convert(bytes: &[u8]) -> ImageResult<Fitted> {
    let format = image::guess_format(bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);

    let original_size = (picture.width(), picture.height());
    let fitted = |format: ImageFormat, bytes: &[u8], size| Fitted {
        image: Image::new(format.to_mime_type(), &BASE64_STANDARD.encode(bytes)),
        size,
        original_size,
    };
    let longest = picture.width().max(picture.height());
    let is_usual = matches!(format, ImageFormat::Png | ImageFormat::Jpeg)
        && orientation == Orientation::NoTransforms;
    if is_usual && longest <= MAX_SIDE && bytes.len() <= MAX_BYTES {
        return Ok(fitted(format, bytes, original_size));
    }
    let mut side = longest.min(MAX_SIDE);
    loop {
        if side < longest {
            picture = picture.thumbnail(side, side);
        }
        let (format, bytes) = encode(&picture, format != ImageFormat::Jpeg)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(fitted(format, &bytes, (picture.width(), picture.height())));
        }
        side = side * 3 / 4;
    }
}

/// PNG keeps text sharp, so it comes first for all but photographs.
fn encode(picture: &DynamicImage, tries_png: bool) -> ImageResult<(ImageFormat, Vec<u8>)> {
    let mut bytes = Vec::new();
    if tries_png {
        picture
            .to_rgba8()
            .write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_BYTES {
            return Ok((ImageFormat::Png, bytes));
        }
        bytes.clear();
    }
    JpegEncoder::new_with_quality(&mut bytes, 80).encode_image(&picture.to_rgb8())?;
    Ok((ImageFormat::Jpeg, bytes))
}

//! Text that can be written back byte for byte.
//!
//! An edit must leave the rest of a file exactly as it was, whatever its encoding. So this module
//! detects legacy encodings and keeps invalid bytes, which [`crate::decode`] does not. It is for
//! code that changes a file, and for code that shows a model text which an edit must then match.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::is_binary;

/// A byte that is not valid in an otherwise UTF-8 file stands as this character plus its value.
const STRAY_BYTE_BASE: u32 = 0x10_FF00;
/// How much of a file is looked at to guess its encoding.
const MAX_DETECTED_BYTES: usize = 1 << 20;

/// Returns a file's text without its byte order mark, and the format that turns the text back into
/// the same bytes. Returns `None` for a binary file.
pub fn decode(bytes: &[u8]) -> Option<(String, Format)> {
    let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let body = &bytes[bom_length..];
    let format = Format {
        encoding,
        has_bom: bom_length > 0,
        has_stray_bytes: false,
    };
    if encoding == UTF_8 && is_binary(body) {
        return None;
    }
    if let Some(text) = decode_strictly(encoding, body) {
        return Some((text, format));
    }
    if encoding != UTF_8 {
        return None;
    }

    let gives_same_bytes =
        |text: &str, format: Format| format.encode(text).is_ok_and(|again| again == bytes);
    if format.has_bom || is_mostly_utf8(body) {
        let text = escape_stray_bytes(body);
        let format = Format {
            has_stray_bytes: true,
            ..format
        };
        if gives_same_bytes(&text, format) {
            return Some((text, format));
        }
    }
    // Windows-1252 comes last, since it has a character for every byte.
    for encoding in [guess_legacy_encoding(body), WINDOWS_1252] {
        let format = Format { encoding, ..format };
        if let Some(text) = decode_strictly(encoding, body)
            && gives_same_bytes(&text, format)
        {
            return Some((text, format));
        }
    }
    None
}

/// Returns decoded text as a model is shown it, with U+FFFD for each byte that is not text.
pub fn printable(text: &str) -> String {
    let is_stray_byte = |character| u32::from(character) >= STRAY_BYTE_BASE;
    text.replace(is_stray_byte, "\u{fffd}")
}

/// How a file stores its text. The default is UTF-8 without a byte order mark.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    encoding: &'static Encoding,
    has_bom: bool,
    has_stray_bytes: bool,
}

impl Default for Format {
    fn default() -> Self {
        Self {
            encoding: UTF_8,
            has_bom: false,
            has_stray_bytes: false,
        }
    }
}

impl Format {
    /// Returns the bytes of a file with this text, or the first character that the encoding lacks.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>, char> {
        let mark = if self.has_bom { "\u{feff}" } else { "" };
        let marked = [mark, text].concat();
        if self.encoding == UTF_16LE {
            Ok(marked.encode_utf16().flat_map(u16::to_le_bytes).collect())
        } else if self.encoding == UTF_16BE {
            Ok(marked.encode_utf16().flat_map(u16::to_be_bytes).collect())
        } else if self.has_stray_bytes {
            Ok(restore_stray_bytes(&marked))
        } else if self.encoding == UTF_8 {
            Ok(marked.into_bytes())
        } else {
            encode_legacy(self.encoding, text)
        }
    }

    /// Returns whether the file starts with a byte order mark.
    pub fn has_bom(&self) -> bool {
        self.has_bom
    }

    /// Returns the name of the encoding, such as `UTF-8` or `Shift_JIS`.
    pub fn name(&self) -> &'static str {
        self.encoding.name()
    }
}

fn decode_strictly(encoding: &'static Encoding, body: &[u8]) -> Option<String> {
    let text = encoding.decode_without_bom_handling_and_without_replacement(body)?;
    Some(text.into_owned())
}

fn guess_legacy_encoding(body: &[u8]) -> &'static Encoding {
    let start = &body[..body.len().min(MAX_DETECTED_BYTES)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(start, start.len() == body.len());
    detector.guess(None, Utf8Detection::Deny)
}

fn encode_legacy(encoding: &'static Encoding, text: &str) -> Result<Vec<u8>, char> {
    let (bytes, _, is_lossy) = encoding.encode(text);
    if !is_lossy {
        return Ok(bytes.into_owned());
    }
    let is_missing = |character: &char| {
        let (_, _, is_lossy) = encoding.encode(character.encode_utf8(&mut [0; 4]));
        is_lossy
    };
    Err(text.chars().find(is_missing).unwrap_or_default())
}

/// Returns whether the valid characters beyond ASCII outnumber the invalid bytes.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let mut valid = 0;
    let mut invalid = 0;
    for chunk in bytes.utf8_chunks() {
        let characters = chunk.valid().chars();
        valid += characters.filter(|character| !character.is_ascii()).count();
        invalid += chunk.invalid().len();
    }
    valid > invalid
}

fn escape_stray_bytes(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        for &byte in chunk.invalid() {
            text.extend(char::from_u32(STRAY_BYTE_BASE + u32::from(byte)));
        }
    }
    text
}

fn restore_stray_bytes(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character).checked_sub(STRAY_BYTE_BASE) {
            Some(byte) => bytes.push(byte as u8),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_decodes_encodes_to_the_same_bytes() {
        let pieces: [&[u8]; 9] = [
            b"a",
            b"\r\n",
            b"\xE9",
            b"\x81",
            "日".as_bytes(),
            b"\xEF\xBB\xBF",
            b"\xFF\xFE",
            b"\x93\xFA",
            b" ",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        let mut decoded = 0;
        for _ in 0..crate::mutation::rounds(2000) {
            let bytes: Vec<u8> = (0..random.usize(..12))
                .flat_map(|_| pieces[random.usize(..pieces.len())])
                .copied()
                .collect();
            if let Some((text, format)) = decode(&bytes) {
                assert_eq!(format.encode(&text), Ok(bytes));
                decoded += 1;
            }
        }
        assert!(decoded > 1800, "only broken UTF-16 is refused");
    }
}

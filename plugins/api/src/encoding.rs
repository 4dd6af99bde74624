//! Files as text, in a way that gives back exactly the bytes that came in.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// A byte that is not valid in an otherwise UTF-8 file stands as this character plus its value.
const STRAY_BYTE_BASE: u32 = 0x10_FF00;

/// How a file stores its text.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    encoding: &'static Encoding,
    bom: bool,
    stray_bytes: bool,
}

impl Default for Format {
    fn default() -> Self {
        Self {
            encoding: UTF_8,
            bom: false,
            stray_bytes: false,
        }
    }
}

/// The text without its byte order mark, or `None` for a binary file.
pub fn decode(bytes: &[u8]) -> Option<(String, Format)> {
    let (marked, body) = Encoding::for_bom(bytes).map_or((None, bytes), |(encoding, length)| {
        (Some(encoding), &bytes[length..])
    });
    let format = Format {
        encoding: marked.unwrap_or(UTF_8),
        bom: marked.is_some(),
        stray_bytes: false,
    };
    if format.encoding != UTF_8 {
        return Some((
            format
                .encoding
                .decode_without_bom_handling_and_without_replacement(body)?
                .into_owned(),
            format,
        ));
    }
    if is_binary(body) {
        return None;
    }
    if let Ok(text) = str::from_utf8(body) {
        return Some((text.to_owned(), format));
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&body[..body.len().min(1 << 20)], body.len() <= 1 << 20);
    let legacy = |encoding: &'static Encoding| {
        let text = encoding
            .decode_without_bom_handling_and_without_replacement(body)?
            .into_owned();
        Some((text, Format { encoding, ..format }))
    };
    let damaged_utf8 = (format.bom || is_mostly_utf8(body)).then(|| {
        (
            escape_stray_bytes(body),
            Format {
                stray_bytes: true,
                ..format
            },
        )
    });
    // Windows-1252 has a character for every byte.
    let guesses = [detector.guess(None, Utf8Detection::Deny), WINDOWS_1252]
        .into_iter()
        .filter_map(legacy);
    damaged_utf8
        .into_iter()
        .chain(guesses)
        .find(|(text, format)| format.encode(text).is_ok_and(|again| again == bytes))
}

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8192)].contains(&0)
}

/// Text for a model to read, with the usual sign for bytes that are not text.
pub fn printable(text: &str) -> String {
    text.replace(|it| u32::from(it) >= STRAY_BYTE_BASE, "\u{fffd}")
}

impl Format {
    /// Fails with the first character that the encoding lacks.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>, char> {
        let mark = if self.bom { "\u{feff}" } else { "" };
        let units = || mark.encode_utf16().chain(text.encode_utf16());
        Ok(match self.encoding {
            it if it == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            it if it == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            _ if self.stray_bytes => restore_stray_bytes(&[mark, text].concat()),
            it if it == UTF_8 => [mark, text].concat().into_bytes(),
            legacy => match legacy.encode(text) {
                (bytes, _, false) => bytes.into_owned(),
                _ => {
                    return Err(text
                        .chars()
                        .find(|it| legacy.encode(it.encode_utf8(&mut [0; 4])).2)
                        .unwrap_or_default());
                }
            },
        })
    }

    pub fn has_bom(&self) -> bool {
        self.bom
    }

    pub fn name(&self) -> &'static str {
        self.encoding.name()
    }
}

fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let count = |(valid, invalid), chunk: std::str::Utf8Chunk<'_>| {
        (
            valid + chunk.valid().chars().filter(|it| !it.is_ascii()).count(),
            invalid + chunk.invalid().len(),
        )
    };
    let (valid, invalid) = bytes.utf8_chunks().fold((0, 0), count);
    valid > invalid
}

fn escape_stray_bytes(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(
            chunk
                .invalid()
                .iter()
                .filter_map(|byte| char::from_u32(STRAY_BYTE_BASE + u32::from(*byte))),
        );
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
        let (mut random, mut decoded) = (fastrand::Rng::with_seed(7), 0);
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

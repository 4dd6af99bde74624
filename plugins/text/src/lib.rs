//! Reads text that comes from outside wstack: files, YAML and globs.
//!
//! Code that only reads a file calls [`decode`], or [`read`] if it has a path. Code that changes a
//! file must give back every other byte as it was, and uses [`round_trip`] instead.

pub mod glob;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
pub mod round_trip;
pub mod yaml;

use std::io;
use std::path::Path;

/// How much of a file is searched for the zero byte that marks it as binary.
const BINARY_PROBE_BYTES: usize = 8192;

/// The text of a file.
#[derive(Debug)]
pub struct Decoded {
    /// The text without its byte order mark. Line endings are as in the file.
    pub text: String,
    /// Whether some bytes were not valid, as in a Latin-1 file. U+FFFD stands in their place.
    pub is_lossy: bool,
}

impl Decoded {
    /// Returns `None` if the file was binary.
    pub fn unless_binary(self) -> Option<Self> {
        (!is_binary(self.text.as_bytes())).then_some(self)
    }
}

/// Decodes a file as UTF-8, or as UTF-16 if it starts with that byte order mark.
pub fn decode(bytes: &[u8]) -> Decoded {
    let (text, _, is_lossy) = encoding_rs::UTF_8.decode(bytes);
    Decoded {
        text: text.into_owned(),
        is_lossy,
    }
}

/// Reads a whole file and [decodes](decode) it. A pipe or a device, which may never end, is an
/// error.
pub fn read(path: impl AsRef<Path>) -> io::Result<String> {
    if !path.as_ref().metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(decode(&std::fs::read(path)?).text)
}

/// Returns whether there is a zero byte near the start, which is how git tells a binary file.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(BINARY_PROBE_BYTES)].contains(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unicode_reads_the_same_however_it_is_saved() {
        let marked = "\u{feff}café\r\n";
        let files: [Vec<u8>; 4] = [
            "café\r\n".into(),
            marked.into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in files {
            let decoded = decode(&bytes).unless_binary().unwrap();
            assert_eq!(decoded.text, "café\r\n");
            assert!(!decoded.is_lossy);
        }
    }

    #[test]
    fn latin_1_is_lossy_and_zero_bytes_are_binary() {
        let decoded = decode(b"caf\xe9 noir");
        assert_eq!(decoded.text, "caf\u{fffd} noir");
        assert!(decoded.is_lossy);
        assert!(decode(b"\x7fELF\0\0").unless_binary().is_none());
    }
}

//! Short names that stand for longer or secret texts.

use sha2::{Digest, Sha256};

/// Returns `length` letters and digits, at most 32, that depend only on `parts`.
pub(crate) fn digest(parts: &[&str], length: usize) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part);
        hash.update([0]);
    }
    hash.finalize()
        .iter()
        .take(length)
        .filter_map(|byte| char::from_digit(u32::from(*byte) % 36, 36))
        .collect()
}

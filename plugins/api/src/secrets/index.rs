//! Finds in one pass which of many texts may be in another text.
//!
//! Each needle is cut into overlapping runs of six bytes. A match of eight bytes covers three of
//! those in a row, so it is enough to look at every third place in the text.

/// The length of the shortest match that is sure to be noticed.
pub const SHORTEST_MATCH: usize = 8;
const RUN: usize = 6;
pub const STEP: usize = SHORTEST_MATCH - RUN + 1;
const FILTER_BITS: u32 = 17;

pub struct Index {
    /// One bit for the hash of each run, which rules out nearly every place at once.
    filter: Vec<u64>,
    /// Sorted by their bytes.
    runs: Vec<Run>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    bytes: [u8; RUN],
    owner: u32,
    offset: u16,
}

/// A run of a needle in the text.
pub struct Hit {
    /// The number that the needle was given.
    pub owner: usize,
    pub in_needle: usize,
    pub in_text: usize,
}

impl Index {
    /// Takes each needle with the number of its owner. A needle may have 64 KiB.
    pub fn new(needles: &[(usize, &[u8])]) -> Self {
        let mut filter = vec![0; 1 << FILTER_BITS >> 6];
        let mut runs = Vec::new();
        for (owner, needle) in needles {
            for (offset, bytes) in needle.array_windows().enumerate() {
                let bit = hash(bytes);
                filter[bit / 64] |= 1 << (bit % 64);
                runs.push(Run {
                    bytes: *bytes,
                    owner: *owner as u32,
                    offset: offset as u16,
                });
            }
        }
        runs.sort_unstable();
        runs.dedup_by_key(|run| (run.bytes, run.owner));
        Self { filter, runs }
    }

    /// Calls `visit` for the hits, in the order of the text.
    pub fn search(&self, text: &[u8], mut visit: impl FnMut(Hit)) {
        let mut in_text = 0;
        while let Some(bytes) = text.get(in_text..).and_then(<[u8]>::first_chunk) {
            let bit = hash(bytes);
            if self.filter[bit / 64] & (1 << (bit % 64)) != 0 {
                let first = self.runs.partition_point(|run| run.bytes < *bytes);
                for run in self.runs[first..]
                    .iter()
                    .take_while(|run| run.bytes == *bytes)
                {
                    visit(Hit {
                        owner: run.owner as usize,
                        in_needle: run.offset.into(),
                        in_text,
                    });
                }
            }
            in_text += STEP;
        }
    }
}

fn hash(run: &[u8; RUN]) -> usize {
    let mut padded = [0; 8];
    padded[..RUN].copy_from_slice(run);
    (u64::from_le_bytes(padded).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS)) as usize
}

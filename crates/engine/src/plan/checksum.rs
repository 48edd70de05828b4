//! The hashes that preserved annotations hold. Their values are stored, so they never change.

use std::hash::Hasher;

use fnv::FnvHasher;
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Checksum(u64);

impl Checksum {
    /// This sum followed by some text.
    #[must_use]
    pub fn then(self, text: &str) -> Self {
        let mut hasher = FnvHasher::with_key(self.0 ^ 0xcbf2_9ce4_8422_2325);
        hasher.write(text.as_bytes());
        Self(hasher.finish()).then_number(text.len() as u64)
    }

    /// Every bit of the result depends on every bit of both, which FNV alone does not give.
    #[must_use]
    pub fn then_number(self, number: u64) -> Self {
        let mut bits = self.0.rotate_left(23) ^ number.wrapping_add(0x9e37_79b9_7f4a_7c15);
        for factor in [0xbf58_476d_1ce4_e5b9_u64, 0x94d0_49bb_1331_11eb] {
            bits = (bits ^ (bits >> 31)).wrapping_mul(factor);
        }
        Self(bits ^ (bits >> 31))
    }

    /// Adds a part to a whole in which order does not matter.
    pub fn include(&mut self, part: Self) {
        self.0 = self.0.wrapping_add(part.0);
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The 40 bits that are stored.
    pub fn short(self) -> u64 {
        self.0 >> 24
    }
}

/// The first 64 bits of SHA-256, in hex.
pub(crate) fn digest(text: &str) -> String {
    let digits = Sha256::digest(text).into_iter().take(8).flat_map(|byte| [byte >> 4, byte & 15]);
    let mut hex = String::with_capacity(16);
    hex.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
    hex
}

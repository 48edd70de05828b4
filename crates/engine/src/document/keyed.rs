//! A small map for look-ups that every field of an object makes, and most of which miss.

use std::cmp::Ordering;

/// Ordered by length first, so that few keys have their bytes compared.
#[derive(Clone, Debug)]
pub(crate) struct Keyed<T> {
    entries: Vec<(String, T)>,
    /// The [`key_bit`] of each key.
    bits: u64,
}

impl<T> Default for Keyed<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), bits: 0 }
    }
}

/// Keys whose bits differ cannot be the same.
#[inline]
pub(super) fn key_bit(key: &str) -> u64 {
    1 << ((key.len() + usize::from(key.bytes().next_back().unwrap_or_default())) % 64)
}

fn order(a: &str, b: &str) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

impl<T> Keyed<T> {
    #[inline]
    pub fn get(&self, key: &str) -> Option<&T> {
        if self.bits & key_bit(key) == 0 {
            return None;
        }
        self.search(key).ok().map(|position| &self.entries[position].1)
    }

    pub fn get_or_default(&mut self, key: &str) -> &mut T
    where
        T: Default,
    {
        let position = self.search(key).unwrap_or_else(|position| {
            self.entries.insert(position, (key.to_owned(), T::default()));
            self.bits |= key_bit(key);
            position
        });
        &mut self.entries[position].1
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, T)> {
        self.entries.iter()
    }

    fn search(&self, key: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|(known, _)| order(known, key))
    }
}

/// The keys must all differ.
impl<T> FromIterator<(String, T)> for Keyed<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by(|a, b| order(&a.0, &b.0));
        Self { bits: entries.iter().fold(0, |bits, (key, _)| bits | key_bit(key)), entries }
    }
}

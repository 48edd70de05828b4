//! A small map for look-ups that every field of an object makes, and most of which miss.

use std::cmp::Ordering;

/// Ordered by length first, so that few keys have their bytes compared.
#[derive(Clone, Debug)]
pub(crate) struct Keyed<T>(Vec<(String, T)>);

impl<T> Default for Keyed<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

fn order(a: &str, b: &str) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

impl<T> Keyed<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.search(key).ok().map(|position| &self.0[position].1)
    }

    pub fn get_or_default(&mut self, key: &str) -> &mut T
    where
        T: Default,
    {
        let position = self.search(key).unwrap_or_else(|position| {
            self.0.insert(position, (key.to_owned(), T::default()));
            position
        });
        &mut self.0[position].1
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, T)> {
        self.0.iter()
    }

    fn search(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(known, _)| order(known, key))
    }
}

/// The keys must all differ.
impl<T> FromIterator<(String, T)> for Keyed<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by(|a, b| order(&a.0, &b.0));
        Self(entries)
    }
}

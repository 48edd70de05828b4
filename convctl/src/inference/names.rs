//! How alike two names or two descriptions are, from 0 to 1.

use std::collections::BTreeSet;

/// Words that make two similar names mean different things.
const OPPOSITES: [(&str, &str); 12] = [
    ("min", "max"),
    ("minimum", "maximum"),
    ("enable", "disable"),
    ("enabled", "disabled"),
    ("allow", "deny"),
    ("include", "exclude"),
    ("ingress", "egress"),
    ("read", "write"),
    ("request", "limit"),
    ("source", "target"),
    ("start", "end"),
    ("success", "failure"),
];

/// Lower-case words in the singular.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Words(BTreeSet<String>);

impl Words {
    pub fn of<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> Self {
        Self(texts.into_iter().flat_map(|text| in_order(text.as_ref())).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.0.contains(*word))
    }

    pub fn likeness(&self, other: &Self) -> f64 {
        overlap(self.0.intersection(&other.0).count(), self.len(), other.len())
    }

    pub fn opposes(&self, other: &Self) -> bool {
        let only = |this: &Self, that: &Self, word: &str| this.0.contains(word) && !that.0.contains(word);
        let mut both_ways = OPPOSITES.iter().flat_map(|&(one, two)| [(one, two), (two, one)]);
        both_ways.any(|(here, there)| only(self, other, here) && only(other, self, there))
    }
}

/// Splits at punctuation and at the humps of camel case.
fn split(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in text.split(|c: char| !c.is_alphanumeric()) {
        let (letters, mut start): (Vec<char>, _) = (run.chars().collect(), 0);
        for end in (1..=letters.len()).filter(|end| ends_word(&letters, *end)) {
            words.push(letters[start..end].iter().collect::<String>().to_lowercase());
            start = end;
        }
    }
    words
}

/// The [`Words`] of a name, in their order.
pub(super) fn in_order(name: &str) -> Vec<String> {
    split(name).into_iter().map(singular).collect()
}

pub(super) fn has_plural(name: &str) -> bool {
    split(name) != in_order(name)
}

/// In lower case, and without punctuation.
pub(super) fn letters(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

fn ends_word(letters: &[char], end: usize) -> bool {
    let Some(next) = letters.get(end) else { return true };
    let tail = letters[end + 1..].iter().take_while(|letter| letter.is_lowercase());
    // `HTTPProxy` has two words, but `URIs` has one.
    let starts_word = tail.clone().next().is_some() && !tail.eq(&['s']);
    next.is_uppercase() && (!letters[end - 1].is_uppercase() || starts_word)
}

fn singular(word: String) -> String {
    match (word.strip_suffix("ies"), word.strip_suffix("sses"), word.strip_suffix('s')) {
        (Some(stem), ..) => format!("{stem}y"),
        (_, Some(stem), _) => format!("{stem}ss"),
        (.., Some(stem)) if stem.len() > 1 && !stem.ends_with('s') => stem.to_owned(),
        _ => word,
    }
}

/// The share of two sets' members that both have.
#[expect(clippy::cast_precision_loss, reason = "the counts are small")]
pub(super) fn overlap(shared: usize, one: usize, other: usize) -> f64 {
    (2 * shared) as f64 / (one + other).max(1) as f64
}

/// By edit distance, on letters and digits alone.
pub(super) fn spelling_likeness(one: &str, other: &str) -> f64 {
    let [one, other] = [one, other].map(letters);
    if one.is_empty() { 0.0 } else { strsim::normalized_levenshtein(&one, &other) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_into_singular_words() {
        for (name, words) in [
            ("uriSANs", "san uri"),
            ("HTTPProxyURLs", "http proxy url"),
            ("ip_addresses", "address ip"),
            ("retryPolicies", "policy retry"),
            ("v1beta2", "v1beta2"),
            ("größeÜber", "größe über"),
        ] {
            assert_eq!(Vec::from_iter(Words::of([name]).0).join(" "), words);
        }
    }
}

//! URLs as Go reads them. The `url` crate follows browsers, which rewrite hosts, ports and paths.

use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

const ESCAPED_IN_PATH: &AsciiSet = &{
    let (mut set, mut kept) = (NON_ALPHANUMERIC.union(AsciiSet::EMPTY), b"-_.~$&+,/:;=@".as_slice());
    while let [first, others @ ..] = kept {
        (set, kept) = (set.remove(*first), others);
    }
    set
};

/// The punctuation that a user, a host and a path may all hold unescaped.
const PUNCTUATION: &str = "-_.~!$&'()*+,;=:%";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Url {
    pub scheme: String,
    /// What follows a scheme that has no `/` after it.
    opaque: String,
    user: Option<Vec<u8>>,
    pub host: String,
    /// Escaped.
    pub path: String,
    pub query: Option<String>,
    fragment: String,
}

/// Whether an HTTP request could ask for this. There, `#` is a character like any other, and `//` may start a path.
pub(crate) fn is_request_target(text: &str) -> bool {
    Url::read(text, false).is_some()
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = Self::read(rest, true).filter(|_| is_request_target(text) && unescape(fragment).is_some())?;
        Some(Self { fragment: fragment.to_owned(), ..url })
    }

    fn read(text: &str, may_start_with_host: bool) -> Option<Self> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let is_scheme = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) = text.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", text));
        let (mut path, query) = rest.split_once('?').map_or((rest, None), |(path, query)| (path, Some(query.into())));
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query, ..Self::default() };
        if !path.starts_with('/') && text != "*" {
            return (!scheme.is_empty()).then(|| Self { opaque: path.to_owned(), ..url });
        }
        if let Some(rest) = path.strip_prefix("//")
            && (!scheme.is_empty() || (may_start_with_host && !rest.starts_with('/')))
        {
            let mut host;
            (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            if let Some((user, after)) = host.rsplit_once('@') {
                (url.user, host) = (Some(unescape(user).filter(|_| user.chars().all(|c| is_plain(c, "@")))?), after);
            }
            url.host = read_host(host)?;
        }
        let unescaped = unescape(path)?;
        let is_escaped = path.chars().all(|c| is_plain(c, "/@[]"));
        url.path = if is_escaped { path.to_owned() } else { percent_encode(&unescaped, ESCAPED_IN_PATH).to_string() };
        Some(url)
    }

    pub fn bytes(&self) -> usize {
        let texts = [&self.scheme, &self.opaque, &self.host, &self.path, &self.fragment].into_iter().chain(&self.query);
        texts.map(String::len).sum::<usize>() + self.user.as_ref().map_or(0, Vec::len)
    }
}

fn is_plain(c: char, more: &str) -> bool {
    c.is_ascii_alphanumeric() || PUNCTUATION.contains(c) || more.contains(c)
}

/// The byte that each `%` stands for, if it is well formed.
fn escapes(text: &str) -> impl Iterator<Item = Option<u8>> {
    text.split('%')
        .skip(1)
        .map(|after| u8::from_str_radix(after.get(..2).filter(|hex| !hex.starts_with('+'))?, 16).ok())
}

fn unescape(text: &str) -> Option<Vec<u8>> {
    escapes(text).all(|byte| byte.is_some()).then(|| percent_decode_str(text).collect())
}

pub(crate) fn unescape_text(text: &str) -> Option<String> {
    unescape(text).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn read_host(host: &str) -> Option<String> {
    let is_allowed = |c: char| is_plain(c, "]<>\"");
    let (name, _) = split_port(host);
    let is_valid = if host.starts_with('[') {
        let (address, zone) = name.split_once("%25").map_or((name, None), |(address, zone)| (address, Some(zone)));
        let may_be_escaped = |byte: u8| b" [".contains(&byte) || is_allowed(byte.into());
        !name.starts_with('[')
            && address.parse::<Ipv6Addr>().is_ok()
            && zone.is_none_or(|zone| !zone.is_empty() && escapes(zone).flatten().all(may_be_escaped))
    } else {
        let has_bad_port = name.len() == host.len() && host.contains(':');
        !has_bad_port && escapes(host).flatten().all(|byte| byte == b'%' || !byte.is_ascii())
    };
    unescape_text(host).filter(|_| is_valid && name.chars().all(|c| is_allowed(c) || !c.is_ascii()))
}

/// The name, without the brackets of an IPv6 address, and the port.
pub(crate) fn split_port(host: &str) -> (&str, &str) {
    let (name, port) =
        host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|c| c.is_ascii_digit())).unwrap_or((host, ""));
    (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
}

//! Semantic versions.

use cel::ExecutionError;
use semver::{BuildMetadata, Version};

use super::call::plain;
use super::{Call, Function, Opaque, global, member};

pub(super) const FUNCTIONS: &[Function] = &[
    global("semver", 1..=2, |call| {
        Ok(Opaque::Version(parse(&call)?.ok_or_else(|| call.failure("the text is not a version, such as 1.2.3"))?)
            .into())
    }),
    global("isSemver", 1..=2, |call| plain(parse(&call)?.is_some())),
    member("major", 0..=0, |call| plain(receiver(&call)?.major.cast_signed())),
    member("minor", 0..=0, |call| plain(receiver(&call)?.minor.cast_signed())),
    member("patch", 0..=0, |call| plain(receiver(&call)?.patch.cast_signed())),
];

fn receiver<'c>(call: &'c Call<'_, '_>) -> Result<&'c Version, ExecutionError> {
    if let Some(Opaque::Version(version)) = call.get(0) { Ok(version) } else { Err(call.mismatch()) }
}

fn parse(call: &Call<'_, '_>) -> Result<Option<Version>, ExecutionError> {
    let text = call.text(0)?;
    let version = if call.flag(1)? { Version::parse(&normalized(text)) } else { Version::parse(text) };
    // Kubernetes holds a number in a pre-release in 64 bits.
    let overflows = |part: &str| part.bytes().all(|c| c.is_ascii_digit()) && part.parse::<u64>().is_err();
    let version = version.ok().filter(|version| version.pre.is_empty() || !version.pre.split('.').any(overflows));
    Ok(version.map(|version| Version { build: BuildMetadata::EMPTY, ..version }))
}

/// With three parts, and without a leading `v` or leading zeros.
fn normalized(text: &str) -> String {
    let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let mut next = || {
        let part = parts.next().unwrap_or("0");
        let trimmed = part.trim_start_matches('0');
        let needs_zero = !part.is_empty() && !trimmed.starts_with(|c: char| c.is_ascii_digit());
        format!("{}{trimmed}", if needs_zero { "0" } else { "" })
    };
    [next(), next(), next()].join(".")
}

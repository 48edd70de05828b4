//! The functions of a CRD's validation rules in Kubernetes 1.34: the `cel` crate's where they agree, else our own.
//!
//! kube-cel has such libraries, but for cel 0.13, whose values are other types, and it cannot charge our meter.

mod addresses;
mod call;
mod formats;
mod lists;
mod opaque;
pub(super) mod optionals;
pub(super) mod patterns;
mod quantities;
mod sets;
mod standard;
mod strings;
pub(super) mod time;
pub(super) mod urls;
mod versions;

use std::ops::RangeInclusive;

use cel::{DeclarationError, Env};

pub(super) use call::{Call, Outcome};
pub(super) use opaque::Opaque;

/// The meter has charged for the size of the arguments by the time that this runs.
type Body = for<'b, 'v> fn(Call<'b, 'v>) -> Outcome<'b, 'v>;

pub(super) struct Function {
    pub name: &'static str,
    pub is_member: bool,
    /// How many stand between the parentheses.
    pub arguments: RangeInclusive<usize>,
    /// None if the crate answers alone.
    pub body: Option<Body>,
}

const fn global(name: &'static str, arguments: RangeInclusive<usize>, body: Body) -> Function {
    Function { name, is_member: false, arguments, body: Some(body) }
}

const fn member(name: &'static str, arguments: RangeInclusive<usize>, body: Body) -> Function {
    Function { name, is_member: true, arguments, body: Some(body) }
}

const fn built_in_global(name: &'static str, arguments: RangeInclusive<usize>) -> Function {
    Function { name, is_member: false, arguments, body: None }
}

const fn built_in_member(name: &'static str, arguments: RangeInclusive<usize>) -> Function {
    Function { name, is_member: true, arguments, body: None }
}

pub(super) fn functions() -> impl Iterator<Item = &'static Function> {
    [
        standard::FUNCTIONS,
        optionals::FUNCTIONS,
        strings::FUNCTIONS,
        lists::FUNCTIONS,
        sets::FUNCTIONS,
        patterns::FUNCTIONS,
        time::FUNCTIONS,
        quantities::FUNCTIONS,
        versions::FUNCTIONS,
        opaque::FUNCTIONS,
        urls::FUNCTIONS,
        addresses::FUNCTIONS,
        formats::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_extension(cel::extensions::strings)?;
    env.add_extension(cel::extensions::lists)?;
    opaque::declare(env)
}

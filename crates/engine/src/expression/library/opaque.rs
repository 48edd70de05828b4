//! The values of Kubernetes' own types, and the comparisons that two of those types share.

use std::any::Any;
use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::Arc;

use cel::common::types::{DYN_TYPE, Kind, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use ipnet::IpNet;
use semver::Version;

use super::call::plain;
use super::formats::Format;
use super::quantities::Quantity;
use super::{Call, Function, member};
use crate::values::url::Url;

pub(super) const FUNCTIONS: &[Function] = &[
    member("compareTo", 1..=1, |call| plain(compare(&call)? as i64)),
    member("isGreaterThan", 1..=1, |call| plain(compare(&call)?.is_gt())),
    member("isLessThan", 1..=1, |call| plain(compare(&call)?.is_lt())),
];

static ADDRESS: Type = Type::simple_type(Kind::Opaque, "net.IP");
static NETWORK: Type = Type::simple_type(Kind::Opaque, "net.CIDR");
static FORMAT: Type = Type::simple_type(Kind::Opaque, "kubernetes.NamedFormat");
static QUANTITY: Type = Type::simple_type(Kind::Opaque, "kubernetes.Quantity");
static URL: Type = Type::simple_type(Kind::Opaque, "kubernetes.URL");
static VERSION: Type = Type::simple_type(Kind::Opaque, "kubernetes.Semver");

#[derive(Clone, Debug, PartialEq)]
pub(in crate::expression) enum Opaque {
    Address(IpAddr),
    Network(IpNet),
    Format(Format),
    Quantity(Quantity),
    Url(Arc<Url>),
    /// Without its build metadata, which nothing can read and comparisons ignore.
    Version(Version),
}

/// Kubernetes gives expressions the names of only these two types.
pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_type(ADDRESS.to_owned())?;
    env.add_type(NETWORK.to_owned())
}

impl Opaque {
    /// About how many it holds beyond a fixed size.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Address(_) | Self::Network(_) | Self::Format(_) => 0,
            Self::Quantity(quantity) => quantity.bytes(),
            Self::Url(url) => url.bytes(),
            Self::Version(version) => version.pre.len(),
        }
    }
}

impl From<Opaque> for CowVal<'_, '_> {
    fn from(value: Opaque) -> Self {
        Self::owned(value)
    }
}

impl StaticVal for Opaque {}

impl Val for Opaque {
    fn get_type(&self) -> &Type {
        match self {
            Self::Address(_) => &ADDRESS,
            Self::Network(_) => &NETWORK,
            Self::Format(_) => &FORMAT,
            Self::Quantity(_) => &QUANTITY,
            Self::Url(_) => &URL,
            Self::Version(_) => &VERSION,
        }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>() == Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

fn compare(call: &Call<'_, '_>) -> Result<Ordering, ExecutionError> {
    match (call.get(0), call.get(1)) {
        (Some(Opaque::Quantity(left)), Some(Opaque::Quantity(right))) => left.compare(right),
        (Some(Opaque::Version(left)), Some(Opaque::Version(right))) => Ok(left.cmp(right)),
        _ => Err(call.mismatch()),
    }
}

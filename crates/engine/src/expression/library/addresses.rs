//! IP addresses and CIDR ranges.

use std::net::IpAddr;

use cel::ExecutionError;
use ipnet::IpNet;

use super::call::plain;
use super::{Call, Function, Opaque, global, member};

pub(super) const FUNCTIONS: &[Function] = &[
    global("ip", 1..=1, |call| Ok(Opaque::Address(address_from_text(&call, 0)?).into())),
    global("isIP", 1..=1, |call| plain(parse_address(call.text(0)?).is_some())),
    global("ip.isCanonical", 1..=1, |call| plain(address_from_text(&call, 0)?.to_string() == call.text(0)?)),
    member("family", 0..=0, |call| plain(if address(&call, 0)?.is_ipv4() { 4_i64 } else { 6 })),
    member("isGlobalUnicast", 0..=0, |call| plain(is_global_unicast(address(&call, 0)?))),
    member("isLinkLocalMulticast", 0..=0, |call| plain(is_link_local_multicast(address(&call, 0)?))),
    member("isLinkLocalUnicast", 0..=0, |call| plain(is_link_local_unicast(address(&call, 0)?))),
    member("isLoopback", 0..=0, |call| plain(address(&call, 0)?.is_loopback())),
    member("isUnspecified", 0..=0, |call| plain(address(&call, 0)?.is_unspecified())),
    global("cidr", 1..=1, |call| Ok(Opaque::Network(network_from_text(&call, 0)?).into())),
    global("isCIDR", 1..=1, |call| plain(parse_network(call.text(0)?).is_some())),
    member("containsCIDR", 1..=1, |call| {
        plain(network(&call, 0)?.contains(&network(&call, 1).or_else(|_| network_from_text(&call, 1))?))
    }),
    member("containsIP", 1..=1, |call| {
        plain(network(&call, 0)?.contains(&address(&call, 1).or_else(|_| address_from_text(&call, 1))?))
    }),
    member("ip", 0..=0, |call| Ok(Opaque::Address(network(&call, 0)?.addr()).into())),
    member("masked", 0..=0, |call| Ok(Opaque::Network(network(&call, 0)?.trunc()).into())),
    member("prefixLength", 0..=0, |call| plain(i64::from(network(&call, 0)?.prefix_len()))),
];

/// Kubernetes refuses an IPv4 address in IPv6 form.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

/// The parser of `ipnet` would allow leading zeros.
fn parse_network(text: &str) -> Option<IpNet> {
    let (address, bits) = text.split_once('/')?;
    IpNet::new(parse_address(address)?, bits.parse().ok().filter(|length: &u8| length.to_string() == bits)?).ok()
}

fn address_from_text(call: &Call<'_, '_>, position: usize) -> Result<IpAddr, ExecutionError> {
    parse_address(call.text(position)?).ok_or_else(|| call.failure("the text is not an IP address"))
}

fn network_from_text(call: &Call<'_, '_>, position: usize) -> Result<IpNet, ExecutionError> {
    parse_network(call.text(position)?).ok_or_else(|| call.failure("the text is not a CIDR range"))
}

fn address(call: &Call<'_, '_>, position: usize) -> Result<IpAddr, ExecutionError> {
    if let Some(Opaque::Address(address)) = call.get(position) { Ok(*address) } else { Err(call.mismatch()) }
}

fn network(call: &Call<'_, '_>, position: usize) -> Result<IpNet, ExecutionError> {
    if let Some(Opaque::Network(network)) = call.get(position) { Ok(*network) } else { Err(call.mismatch()) }
}

fn is_link_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
        IpAddr::V6(address) => matches!(address.octets(), [0xff, scope, ..] if scope & 0xf == 2),
    }
}

/// Private ranges count as global.
fn is_global_unicast(address: IpAddr) -> bool {
    !(address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local_unicast(address)
        || matches!(address, IpAddr::V4(address) if address.is_broadcast()))
}

//! The functions on URLs.

use std::collections::HashMap;
use std::sync::Arc;

use cel::ExecutionError;

use super::call::plain;
use super::{Call, Function, Opaque, Outcome, global, member};
use crate::expression::meter::spend;
use crate::values::url::{Url, is_request_target, split_port, unescape_text};

pub(super) const FUNCTIONS: &[Function] = &[
    global("url", 1..=1, |call| {
        let url = Url::parse(call.text(0)?).ok_or_else(|| call.failure("the text is not an absolute URL or path"))?;
        Ok(Opaque::Url(Arc::new(url)).into())
    }),
    global("isURL", 1..=1, |call| plain(is_request_target(call.text(0)?))),
    member("getEscapedPath", 0..=0, |call| plain(receiver(&call)?.path.as_str())),
    member("getHost", 0..=0, |call| plain(receiver(&call)?.host.as_str())),
    member("getHostname", 0..=0, |call| plain(split_port(&receiver(&call)?.host).0)),
    member("getPort", 0..=0, |call| plain(split_port(&receiver(&call)?.host).1)),
    member("getQuery", 0..=0, |call| query(&call)),
    member("getScheme", 0..=0, |call| plain(receiver(&call)?.scheme.as_str())),
];

fn receiver<'c>(call: &'c Call<'_, '_>) -> Result<&'c Url, ExecutionError> {
    if let Some(Opaque::Url(url)) = call.get(0) { Ok(url) } else { Err(call.mismatch()) }
}

/// A malformed parameter is left out.
fn query<'b, 'v>(call: &Call<'b, 'v>) -> Outcome<'b, 'v> {
    const A_PARAMETER: u64 = 5;
    let query = receiver(call)?.query.as_deref().unwrap_or_default().replace('+', " ");
    spend(|| query.split('&').count() as u64 * A_PARAMETER)?;
    let mut parameters: HashMap<String, Vec<String>> = HashMap::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty() && !parameter.contains(';')) {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        if let (Some(name), Some(value)) = (unescape_text(name), unescape_text(value)) {
            parameters.entry(name).or_default().push(value);
        }
    }
    plain(parameters)
}

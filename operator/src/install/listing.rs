//! Goes through a kind page by page. Even a CRD's metadata can be as large as the CRD, and a hook has little memory.

use std::fmt::Debug;

use conversion_api::watch::is_absent;
use kube::api::{ApiResource, ListParams};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use crate::writes::RequestError;

const PAGE_SIZE: u32 = 50;

/// What `pick` makes of each object, at the first of the kind's `versions` that is served. Empty if none is.
pub(super) async fn collect<K, I>(
    client: &Client,
    versions: &[ApiResource],
    pick: impl Fn(K) -> I,
) -> Result<Vec<I::Item>, RequestError>
where
    K: Resource<DynamicType = ApiResource> + Clone + Debug + DeserializeOwned,
    I: IntoIterator,
{
    'versions: for resource in versions {
        let api = Api::<K>::all_with(client.clone(), resource);
        let (mut picked, mut params) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let page = match api.list(&params).await {
                Err(error) if is_absent(&error) => continue 'versions,
                page => page.map_err(RequestError::during(format!("list {}", resource.plural)))?,
            };
            picked.extend(page.items.into_iter().flat_map(&pick));
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(picked),
            }
        }
    }
    Ok(Vec::new())
}

//! A document that one version keeps as text.

use serde_json::Value;

use super::{Fitting, Lower, on_value};
use crate::budget;
use crate::compile::Lowering;
use crate::document::parse_value;
use crate::error::ValueError;
use crate::json::{self, Standard};
use crate::kind::Kind;
use crate::language::{EmbeddedDocument, Format};
use crate::side::Side;

const MAX_NODES: usize = 250_000;
const MAX_ALIASED_NODES: usize = 50_000;
/// With aliases written out.
const MAX_TEXT_BYTES: usize = 8 << 20;

impl Lower for EmbeddedDocument {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let text = Side::hub_if(fields.hub.schema.kind == Kind::String);
        let parsed = &fields[text.other()];
        cx.expect_kind(&fields[text], &[Kind::String]).and(cx.expect_kind(parsed, &[Kind::Object, Kind::Array]))?;
        let (format, fitting) = (self.format, Fitting { is_preserved: true, ..Fitting::new(cx, parsed) });
        cx.transform(
            &fields,
            text,
            on_value(move |text| {
                fitting.fit(format.parse(text.as_str().ok_or_else(|| ValueError::new("expected a string"))?)?)
            }),
        );
        cx.transform(&fields, parsed.side, on_value(move |value| Ok(Some(format.print(&value)?.into()))));
        cx.lossy(text, "comments, layout and undeclared fields of the text are dropped");
        Some(())
    }
}

impl Format {
    fn parse(self, text: &str) -> Result<Value, ValueError> {
        match self {
            Self::Json => parse_value(text),
            Self::Yaml => {
                // A node takes a byte or two of text, and as a value some hundred.
                budget::spend(text.len())?;
                budget::borrowing(|| budget::occupy(text.matches([':', ',', '-']).count() * 4 * budget::VALUE_BYTES))?;
                // Programs read their own configuration as YAML 1.2, in which `on` and `no` are text.
                let options = serde_saphyr::options! {
                    strict_booleans: true,
                    with_snippet: false,
                    budget: serde_saphyr::budget! { max_nodes: MAX_NODES, max_total_scalar_bytes: MAX_TEXT_BYTES },
                    alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
                };
                serde_saphyr::from_str_with_options(text, options).map_err(|error| {
                    // Aliases may have been followed up to their limit.
                    budget::spend(if text.contains('*') { MAX_ALIASED_NODES } else { 0 }).ok();
                    ValueError::new("the text is not YAML, or is past a limit").showing(error)
                })
            }
        }
    }

    fn print(self, value: &Value) -> Result<String, ValueError> {
        match self {
            Self::Json => Ok(json::print(value)),
            Self::Yaml => serde_saphyr::to_string(&Standard(value))
                .map_err(|error| ValueError::new("the value cannot be written as YAML").showing(error)),
        }
    }
}

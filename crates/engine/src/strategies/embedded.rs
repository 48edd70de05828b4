//! A document that one version keeps as text.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fitting, Lens, on_value};
use crate::analysis::Lowering;
use crate::budget;
use crate::document::parse_value;
use crate::language::is_default;
use crate::plan::Fault;
use crate::schema::Kind;
use crate::side::Side;

const MAX_NODES: usize = 250_000;
const MAX_ALIASED_NODES: usize = 50_000;
/// With aliases written out.
const MAX_TEXT_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EmbeddedDocument {
    /// The field in the hub version.
    hub_path: String,
    /// The field in the spoke version.
    spoke_path: String,
    /// How the text is written.
    #[serde(default, skip_serializing_if = "is_default")]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Format {
    #[default]
    Yaml,
    Json,
}

impl Lens for EmbeddedDocument {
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
                fitting.fit(format.parse(text.as_str().ok_or_else(|| Fault::new("expected a string"))?)?)
            }),
        );
        cx.transform(&fields, parsed.side, on_value(move |value| Ok(Some(format.print(&value)?.into()))));
        cx.lossy(text, "comments, layout and undeclared fields of the text are dropped");
        Some(())
    }
}

impl Format {
    fn parse(self, text: &str) -> Result<Value, Fault> {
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
                    Fault::new("the text is not YAML, or is past a limit").showing(error)
                })
            }
        }
    }

    fn print(self, value: &Value) -> Result<String, Fault> {
        match self {
            Self::Json => Ok(value.to_string()),
            Self::Yaml => serde_saphyr::to_string(value)
                .map_err(|error| Fault::new("the value cannot be written as YAML").showing(error)),
        }
    }
}

//! A rule: its strategy, its parameter block, and the options that every strategy has.

use std::fmt;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::parameters::{self, Parameters, PathEdit};
use super::{NestedRules, When, strategy_table};
use crate::json::{is_default, plain_enum};
use crate::side::Side;

macro_rules! define_rule {
    ($($(#[$doc:meta])* $name:ident, $field:ident = $key:literal: $block:ident;)*) => {
        /// What a rule does. The rule's parameters go in the block of the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[schemars(transform = plain_enum)]
        #[non_exhaustive]
        pub enum Strategy {
            $($(#[$doc])* $name,)*
        }

        impl Strategy {
            /// Every strategy.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The name, as a rule's `strategy` spells it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            /// The key of this strategy's parameter block.
            pub fn block_key(self) -> &'static str {
                match self {
                    $(Self::$name => $key,)*
                }
            }
        }

        /// The parameter block of a rule, to match on.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        #[non_exhaustive]
        pub enum Block<'r> {
            $($(#[$doc])* $name(&'r parameters::$block),)*
        }

        /// One change between two versions. It works in both directions.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        #[schemars(transform = require_nothing)]
        pub struct Rule {
            /// What the rule does. Its parameters go in the block of the same name. It may be left out: the block says it too.
            pub strategy: Strategy,
            $(
                $(#[$doc])*
                #[serde(rename = $key, default, skip_serializing_if = "Option::is_none")]
                $field: Option<Box<parameters::$block>>,
            )*
            /// Applies the rule only to some objects. On the others, the fields that it names are dropped.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub when: Option<When>,
            /// Accepts that the rule loses data. Not needed for what preservation keeps.
            #[serde(default, skip_serializing_if = "is_default")]
            pub acknowledge_lossy: bool,
            /// Set to false to keep this rule's fields out of preservation, so that what it drops is really gone.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub preserve: Option<bool>,
            /// A note for whoever reads the config.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub reason: Option<String>,
        }

        impl<'de> Deserialize<'de> for Rule {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                #[derive(Deserialize)]
                #[serde(rename = "Rule", rename_all = "camelCase", expecting = "a rule")]
                struct Written {
                    strategy: Option<Strategy>,
                    $(#[serde(rename = $key)] $field: Option<Box<parameters::$block>>,)*
                    when: Option<When>,
                    #[serde(default)]
                    acknowledge_lossy: bool,
                    preserve: Option<bool>,
                    reason: Option<String>,
                }
                let Written { strategy, $($field,)* when, acknowledge_lossy, preserve, reason } = Written::deserialize(from)?;
                let blocks = [$($field.as_ref().map(|_| Strategy::$name),)*].into_iter().flatten();
                let strategy = strategy.map_or_else(|| only_strategy(blocks), Ok).map_err(D::Error::custom)?;
                Ok(Self { strategy, $($field,)* when, acknowledge_lossy, preserve, reason })
            }
        }

        $(impl From<parameters::$block> for Rule {
            fn from(block: parameters::$block) -> Self {
                Self { $field: Some(Box::new(block)), ..Self::without_block(Strategy::$name) }
            }
        })*

        impl Rule {
            fn without_block(strategy: Strategy) -> Self {
                Self { strategy, $($field: None,)* when: None, acknowledge_lossy: false, preserve: None, reason: None }
            }

            /// The parameter block that matches the strategy. A malformed rule has none.
            pub fn block(&self) -> Option<Block<'_>> {
                match self.strategy {
                    $(Strategy::$name => self.$field.as_deref().map(Block::$name),)*
                }
            }

            /// In a well-formed rule, just its own.
            pub(crate) fn strategies_with_a_block(&self) -> impl Iterator<Item = Strategy> {
                [$(self.$field.as_ref().map(|_| Strategy::$name),)*].into_iter().flatten()
            }

            pub(super) fn mirrored_block(&self) -> Option<Self> {
                match self.block()? {
                    $(Block::$name(block) => block.clone().mirrored(),)*
                }
            }

            pub(super) fn can_move(&self, side: Side) -> bool {
                self.block().is_some_and(|block| match block {
                    $(Block::$name(block) => block.can_move(side),)*
                })
            }

            pub(super) fn own_language_version(&self) -> i32 {
                self.block().map_or(1, |block| match block {
                    $(Block::$name(block) => block.language_version(),)*
                })
            }

            pub(super) fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
                match self.strategy {
                    $(Strategy::$name => self.$field.iter_mut().for_each(|block| block.edit_paths(edit)),)*
                }
            }

            pub(super) fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
                match self.strategy {
                    $(Strategy::$name => self.$field.iter_mut().flat_map(|block| block.nested_mut()).collect(),)*
                }
            }
        }
    };
}

strategy_table!(define_rule);

/// The strategy of a rule that does not name it.
fn only_strategy(blocks: impl Iterator<Item = Strategy>) -> Result<Strategy, String> {
    match blocks.collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => Err("a rule has no parameter block; give it one, such as `fieldRename`".to_owned()),
        [one, other, ..] => Err(format!(
            "a rule has both `{}` and `{}`; make each a rule of its own",
            one.block_key(),
            other.block_key()
        )),
    }
}

fn require_nothing(schema: &mut schemars::Schema) {
    schema.remove("required");
}

impl Rule {
    pub(super) fn included_set_mut(&mut self) -> Option<&mut String> {
        self.include.as_mut().map(|include| &mut include.rule_set)
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

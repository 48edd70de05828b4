//! The parameter block of each strategy, one file to a family. `compile/strategies` has a file of the same name that
//! gives each block its meaning.

mod cel;
mod embedded;
mod enums;
mod flow;
mod lists;
mod literals;
mod maps;
mod metadata;
mod moves;
mod numbers;
mod patch;
mod reference;
mod text;
mod unions;
mod wrap;

pub use self::cel::Cel;
pub use embedded::{EmbeddedDocument, Format};
pub use enums::{EnumRemap, Row, Unmapped};
pub use flow::{Case, Include, Switch};
pub use lists::{
    ArrayToMapByKey, Keyed, ListItem, MapToArrayByKey, ObjectToSingletonArray, Singleton, SingletonArrayToObject,
};
pub use literals::{Constant, DefaultValue, Delete, Fill, Omit, OmitEmpty};
pub use maps::{FieldsToMap, MapKeyRename, MapToFields, UnknownKey};
pub use metadata::{
    FromAnnotation, FromLabel, HubField, ItemMetadata, Serialization, SpokeField, ToAnnotation, ToLabel,
};
pub use moves::{FieldRename, ForEach, Renames};
pub use numbers::{Duration, DurationUnit, NumericScale, Quantity, QuantityUnit, TypeCoerce};
pub use patch::{JsonPatch, Op, Operation};
pub use reference::Reference;
pub use text::{FieldsToScalar, Joined, ListJoin, ListSplit, ScalarToFields};
pub use unions::{Branch, BranchMap};
pub use wrap::{ObjectToScalar, ScalarToObject, Wrapped};

use super::{NestedRules, Rule};
use crate::side::Side;

/// Is shown one path of a rule, and may change it.
pub(super) type PathEdit<'e> = dyn FnMut(Side, &mut String) + 'e;

/// What can be asked of a parameter block without any schema.
pub(super) trait Parameters: Clone {
    /// The rule that does the same with hub and spoke exchanged, if there is one. The caller mirrors nested rules.
    fn mirrored(self) -> Option<Rule>;

    /// Calls `edit` for each of its path parameters.
    fn edit_paths(&mut self, edit: &mut PathEdit<'_>);

    /// Whether the rule still does the same if the fields of this side are given other paths.
    fn can_move(&self, _side: Side) -> bool {
        true
    }

    /// The earliest [`language_version`](super::Rules::language_version) that gives the block today's meaning.
    fn language_version(&self) -> i32 {
        1
    }

    /// The lists of rules inside it, each with its JSON pointer in the block.
    fn nested_mut(&mut self) -> Vec<(String, &mut NestedRules)> {
        Vec::new()
    }
}

/// For a rule that has either `path`, or `hubPath` and `spokePath`. It keeps the short form while the two stay alike.
fn edit_location([path, hub, spoke]: [&mut Option<String>; 3], edit: &mut PathEdit<'_>) {
    let was_shared = path.is_some() && hub.is_none() && spoke.is_none();
    if was_shared {
        (*hub, *spoke) = (path.clone(), path.take());
    }
    for (side, path) in [(Side::Hub, &mut *hub), (Side::Spoke, &mut *spoke)] {
        if let Some(path) = path {
            edit(side, path);
        }
    }
    if was_shared && hub == spoke {
        (*path, *spoke) = (hub.take(), None);
    }
}

//! The one table of strategies. A row has the strategy's name, the field and JSON key of its block, and the block's type.

/// Hands the rows to a macro. Their order is part of every stored hash, so a new row goes last.
macro_rules! strategy_table {
    ($user:ident) => {
        $user! {
            /// Moves a field, with all that is inside it.
            FieldRename, field_rename = "fieldRename": FieldRename;
            /// Applies nested rules to each item of a list, or each value of a map.
            ForEach, for_each = "forEach": ForEach;
            /// The hub has a scalar; the spoke has it inside an object.
            ScalarToObject, scalar_to_object = "scalarToObject": ScalarToObject;
            /// The hub has an object; the spoke has just one of its fields.
            ObjectToScalar, object_to_scalar = "objectToScalar": ObjectToScalar;
            /// The hub has a list of one; the spoke has the item.
            SingletonArrayToObject, singleton_array_to_object = "singletonArrayToObject": SingletonArrayToObject;
            /// The hub has an object; the spoke has it in a list of one.
            ObjectToSingletonArray, object_to_singleton_array = "objectToSingletonArray": ObjectToSingletonArray;
            /// The hub has separate fields; the spoke has them in a map.
            FieldsToMap, fields_to_map = "fieldsToMap": FieldsToMap;
            /// The hub has a map; the spoke has its entries as separate fields.
            MapToFields, map_to_fields = "mapToFields": MapToFields;
            /// A field of the hub is an annotation at the spoke.
            ToAnnotation, to_annotation = "toAnnotation": ToAnnotation;
            /// A field of the hub is a label at the spoke.
            ToLabel, to_label = "toLabel": ToLabel;
            /// A field of the spoke is an annotation at the hub.
            FromAnnotation, from_annotation = "fromAnnotation": FromAnnotation;
            /// A field of the spoke is a label at the hub.
            FromLabel, from_label = "fromLabel": FromLabel;
            /// Translates values through a table.
            EnumRemap, enum_remap = "enumRemap": EnumRemap;
            /// Gives a field that only one version has a fixed value.
            DefaultValue, default_value = "defaultValue": DefaultValue;
            /// Gives a field that only one version has a fixed value.
            Constant, constant = "constant": Constant;
            /// Drops a field that only one version has.
            Delete, delete = "delete": Delete;
            /// Applies RFC 6902 operations in each direction.
            JSONPatch, json_patch = "jsonPatch": JsonPatch;
            /// Converts between string, integer, number and boolean.
            TypeCoerce, type_coerce = "typeCoerce": TypeCoerce;
            /// The hub has one string; the spoke has its parts.
            ScalarToFields, scalar_to_fields = "scalarToFields": ScalarToFields;
            /// The hub has separate fields; the spoke has them in one string.
            FieldsToScalar, fields_to_scalar = "fieldsToScalar": FieldsToScalar;
            /// The hub has a list of objects; the spoke has a map of them.
            ArrayToMapByKey, array_to_map_by_key = "arrayToMapByKey": ArrayToMapByKey;
            /// The hub has a map of objects; the spoke has a list of them.
            MapToArrayByKey, map_to_array_by_key = "mapToArrayByKey": MapToArrayByKey;
            /// Converts between units.
            NumericScale, numeric_scale = "numericScale": NumericScale;
            /// The hub has a list; the spoke has its items in one string.
            ListJoin, list_join = "listJoin": ListJoin;
            /// The hub has one string; the spoke has its parts in a list.
            ListSplit, list_split = "listSplit": ListSplit;
            /// One version has a Kubernetes quantity; the other has a whole number of some unit.
            Quantity, quantity = "quantity": Quantity;
            /// One version has a Go duration; the other has a whole number of some unit.
            Duration, duration = "duration": Duration;
            /// Renames keys of a map.
            MapKeyRename, map_key_rename = "mapKeyRename": MapKeyRename;
            /// Computes fields with a CEL expression for each direction.
            CEL, cel = "cel": Cel;
            /// Applies a named rule set, here or at several paths.
            Include, include = "include": Include;
            /// Applies the rules of the first case whose condition holds.
            Switch, switch = "switch": Switch;
            /// Gives a value to fields that would otherwise be absent.
            Fill, fill = "fill": Fill;
            /// One version spells a value by leaving the field out.
            Omit, omit = "omit": Omit;
            /// One version has a particular item in a list; the other has it as a field.
            ListItem, list_item = "listItem": ListItem;
            /// One version has YAML or JSON text; the other has the parsed value.
            EmbeddedDocument, embedded_document = "embeddedDocument": EmbeddedDocument;
            /// Converts a reference to another object between its usual shapes.
            Reference, reference = "reference": Reference;
            /// Moves several fields. Each key is a path of the hub, and its value is the path in the spoke.
            Renames, renames = "renames": Renames;
            /// One version leaves out the zero values and empty containers that its schema rejects.
            OmitEmpty, omit_empty = "omitEmpty": OmitEmpty;
            /// A field of each item of a list is an annotation or a label in the other version.
            ItemMetadata, item_metadata = "itemMetadata": ItemMetadata;
            /// Converts a union: an object in which one of several fields is set.
            BranchMap, branch_map = "branchMap": BranchMap;
        }
    };
}

pub(crate) use strategy_table;

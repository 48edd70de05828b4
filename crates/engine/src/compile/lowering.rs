//! What a strategy lowers itself through: it claims fields, adds steps for each direction and states its verdict.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::coverage::Depth;
use super::draft::Draft;
use super::facts::{Gap, GapKind, SpokeFacts};
use super::fields::Field;
use super::limits::WrittenOut;
use super::nesting::Inclusion;
use super::partial::retry_with_defaults;
use super::report::{Lossless, RuleReport, SpokeReport};
use super::strategies::{block_of, omits_empty};
use crate::finding::{Code, Finding, Note, Place};
use crate::kind::Kind;
use crate::language::{Rule, Rules, Spoke, Strategy};
use crate::path::Path;
use crate::plan::carry::Carry;
use crate::plan::scope::Scope;
use crate::plan::step::{Action, Codec, Move, Null, Placement, Read, Source, Step};
use crate::plan::{Checksum, Direction, EmbeddedResources, ReversibleList, Version};
use crate::schema::Schema;
use crate::side::{Pair, Side};

/// The rule being lowered.
pub(super) struct Current {
    /// Of its parameter block.
    pub place: Place,
    pub source: Source,
    /// `None` for the spoke as a whole.
    pub strategy: Option<Strategy>,
    pub acknowledged: bool,
    pub depth: usize,
    pub listed: Pair<Vec<String>>,
    pub fields: BTreeMap<(Side, Path), Arc<Schema>>,
    /// What its conditions and expressions read, from the object's root.
    pub reads: Vec<(Side, Path)>,
    /// Of the rule and the conditions around it. Empty if it only moves fields, and without preservation.
    pub checksum: Checksum,
    pub claims_on: Pair<bool>,
    /// Why it loses data, by the side that it converts from.
    pub loses: Pair<Option<String>>,
    pub holds_lossy_rule: bool,
    pub is_inexact: bool,
}

impl Current {
    fn new(place: Place, source: Source, acknowledged: bool, depth: usize) -> Self {
        let (listed, fields, reads, checksum, claims_on, loses) = Default::default();
        Self {
            place,
            source,
            strategy: None,
            acknowledged,
            depth,
            listed,
            fields,
            reads,
            checksum,
            claims_on,
            loses,
            holds_lossy_rule: false,
            is_inexact: false,
        }
    }
}

pub(crate) struct Lowering<'r> {
    pub(super) rules: &'r Rules,
    pub(super) facts: SpokeFacts,
    pub(super) scopes: Vec<Option<Pair<Scope>>>,
    pub(super) draft: Draft,
    pub(super) rule: Current,
    pub(super) inclusions: Vec<Inclusion>,
    pub(super) written_out: WrittenOut,
}

impl<'r> Lowering<'r> {
    pub(super) fn lower_spoke(
        rules: &'r Rules,
        spoke: &Spoke,
        place: &Place,
        ends: Pair<&Version>,
    ) -> (SpokeReport, Vec<Finding>, Pair<Direction>) {
        let preserved = rules.preservation.is_on();
        let mut this = Self {
            rules,
            facts: SpokeFacts {
                versions: Pair::from_fn(|side| ends[side].name.clone()),
                strict: rules.strict,
                has_preservation: preserved,
                omits_empty: Pair::from_fn(|side| spoke.rules.iter().any(|rule| omits_empty(rule, side))),
                ..SpokeFacts::default()
            },
            scopes: vec![None],
            draft: Draft::new(0, Pair::from_fn(|side| ends[side].schema.clone()), Pair::default()),
            rule: Current::new(
                place.clone(),
                Source { label: "".into(), at: "".into(), index: 0, scope: Path::default(), preserved },
                false,
                0,
            ),
            inclusions: Vec::new(),
            written_out: WrittenOut::default(),
        };
        let listed: Vec<_> =
            spoke.rules.iter().enumerate().map(|(index, rule)| this.lower(rule, &place.of_rule(index))).collect();

        let Self { mut facts, mut scopes, draft, .. } = this;
        scopes[0] = Some(draft.finish(place, preserved, &mut facts));
        facts.report_keyless_lists();
        let uncovered = facts.settle(rules.unmapped_field_policy);
        let hidden = facts.settle_hidden(spoke.hidden.as_ref(), place);
        let reports = spoke.rules.iter().zip(listed).enumerate().map(|(index, (rule, paths))| {
            let lossless = |side: Side| !facts.losses[side].contains(&Some(index));
            let lossless = Lossless { hub_to_spoke: lossless(Side::Hub), spoke_to_hub: lossless(Side::Spoke) };
            RuleReport { index, strategy: rule.strategy, hub_paths: paths.hub, spoke_paths: paths.spoke, lossless }
        });
        let report = SpokeReport {
            version: spoke.version.clone(),
            lossless: Lossless {
                hub_to_spoke: facts.losses.hub.is_empty(),
                spoke_to_hub: facts.losses.spoke.is_empty(),
            },
            uncovered_hub: uncovered.hub.into_iter().collect(),
            uncovered_spoke: uncovered.spoke.into_iter().collect(),
            rules: reports.collect(),
            acknowledged: facts.acknowledged.into_iter().collect(),
            hidden,
            field_map: facts.field_map,
        };
        let (from_hub, from_spoke) = scopes.into_iter().flatten().map(|scope| (scope.hub, scope.spoke)).unzip();
        let resources = Pair::from_fn(|side| EmbeddedResources::of(&ends[side].schema, rules.preservation.is_on()));
        let mut directions = Pair::new(
            Direction::new(
                from_hub,
                resources.spoke,
                !facts.losses.hub.is_empty(),
                facts.unpreserved.hub,
                facts.reliance.hub,
            ),
            Direction::new(
                from_spoke,
                resources.hub,
                !facts.losses.spoke.is_empty(),
                facts.unpreserved.spoke,
                facts.reliance.spoke,
            ),
        );
        for from in Side::BOTH.into_iter().filter(|_| rules.preservation.is_on()) {
            directions[from].reversible_lists = ReversibleList::all(&directions[from], &directions[from.other()]);
        }
        (report, facts.findings, directions)
    }

    /// Lowers one rule into the present scope, and returns the paths that it lists.
    pub(super) fn lower(&mut self, rule: &Rule, place: &Place) -> Pair<Vec<String>> {
        let Some(block) = block_of(rule).filter(|_| self.admit_rule(place)) else { return Pair::default() };
        let (index, depth) = (place.rule.unwrap_or_default(), self.rule.depth + 1);
        let nested = if depth > 1 { "a rule nested in " } else { "" };
        let label = format!("{nested}rule {index} of spoke {} ({})", self.facts.versions.spoke, rule.strategy).into();
        let preserved = self.rule.source.preserved && rule.preserve != Some(false);
        let block_place = place.below(rule.strategy.block_key());
        let source =
            Source { label, at: block_place.pointer.as_str().into(), index, scope: Path::default(), preserved };
        let mut current = Current::new(block_place, source, rule.acknowledge_lossy, depth);
        (current.strategy, current.checksum) = (Some(rule.strategy), self.checksum_of(rule));
        let parent = std::mem::replace(&mut self.rule, current);
        self.under_condition(rule.when.as_ref(), &place.below("when"), |this| {
            block.lower(this);
        });
        let lowered = std::mem::replace(&mut self.rule, parent);
        self.check_losses(rule, place, &lowered);
        self.note_reliance(rule, place, &lowered);
        lowered.listed
    }

    pub fn version(&self, side: Side) -> &str {
        &self.facts.versions[side]
    }

    pub fn schema(&self, side: Side) -> &Arc<Schema> {
        &self.draft.schemas[side]
    }

    /// Whether paths start at the object's root, and not at a list item or a moved object.
    pub fn is_at_root(&self) -> bool {
        self.draft.id == 0
    }

    /// Whether preservation keeps what this rule loses.
    pub fn is_preserved(&self) -> bool {
        self.rule.source.preserved
    }

    pub fn report(&mut self, parameter: &str, note: Note) {
        self.facts.report(&self.rule.place.below(parameter), note);
    }

    /// Reports an error, and gives up on the rule.
    pub fn refuse<T>(
        &mut self,
        parameter: &str,
        code: Code,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Option<T> {
        self.report(parameter, Note::error(code, message, remedy));
        None
    }

    pub fn step(&mut self, from: Side, mut action: Action) {
        if let Action::Compute { reads, function, .. } = &mut action {
            self.note_reads(from, reads);
            self.show_in_others(from, reads);
            retry_with_defaults(function, reads, self.schema(from));
        }
        let written = action.writes().iter().map(|path| self.draft.prefix[from.other()].join(path));
        self.facts.written[from.other()].extend(written);
        self.note_step(from, &action);
        let step = Step { source: self.source(from), within: self.draft.branch(), action };
        self.draft.steps[from].push(step);
    }

    pub(super) fn source(&self, from: Side) -> Source {
        Source { scope: self.draft.prefix[from].clone(), ..self.rule.source.clone() }
    }

    /// A move from one field to another that carries null across where it can. The caller may adjust it.
    pub fn moving(&mut self, from: &Field, to: &Field, carry: Carry, codec: Option<Codec>) -> Move {
        if from.schema.nullable && !to.schema.nullable && !from.schema.is_schemaless() {
            self.facts.gaps.push(Gap {
                side: from.side,
                path: from.full.clone(),
                walked_from: from.full.len(),
                kind: GapKind::Null,
                depth: Depth::Deep,
                preserved: self.is_preserved(),
                place: self.rule.place.clone(),
            });
        }
        if self.is_preserved() && codec.is_none() && from.side != to.side {
            let fields = Pair::oriented(from.side, from, to);
            let (paths, schemas) =
                (Pair::from_fn(|side| fields[side].full.clone()), Pair::from_fn(|side| &fields[side].schema));
            self.facts.note_containers(&paths, schemas, &self.rule.place);
        }
        let is_container = matches!(from.schema.kind, Kind::Object | Kind::Array);
        let null = match (from.schema.nullable, to.schema.nullable) {
            (_, true) => Null::Write,
            (false, false) if is_container && codec.is_none() => Null::WriteForApiserver,
            _ => Null::Omit,
        };
        Move {
            from: from.path.clone(),
            to: to.path.clone(),
            read: Read::Copy,
            carry,
            codec,
            null,
            placement: Placement::Set,
        }
    }

    /// Adds the step that moves the field on `from` to the other one.
    pub fn convey(&mut self, fields: &Pair<Field>, from: Side, carry: Carry, codec: Option<Codec>) {
        let action = self.moving(&fields[from], &fields[from.other()], carry, codec);
        self.step(from, Action::Move(action));
    }

    /// Adds the step that passes the field on `from` through a codec.
    pub fn transform(&mut self, fields: &Pair<Field>, from: Side, codec: Codec) {
        self.convey(fields, from, Carry::Copy, Some(codec));
    }

    /// For a rule that cannot know what to do with a field declared inside `field` after it was checked. A field of the
    /// same name among `counterparts` gives that a place.
    pub fn refuse_newly_declared<'f>(&mut self, field: &Field, counterparts: impl Iterator<Item = &'f Field>) {
        let mut paths = field.schema.newly_declared_paths(&field.path);
        if self.is_preserved() || paths.is_empty() {
            return;
        }
        let placed: Vec<_> = counterparts.flat_map(|other| other.schema.newly_declared_paths(&other.path)).collect();
        paths.retain(|path| placed.iter().all(|other| other.last() != path.last()));
        for path in paths {
            self.step(field.side, Action::RefuseToStore { path });
        }
    }

    /// Adds a step that reads a claimed field and writes nothing, so that the rule shows as having acted.
    pub fn discard(&mut self, field: &Field) {
        self.hide(field.side, &field.full);
        let action = self.moving(field, field, Carry::Drop, None);
        self.step(field.side, Action::Move(Move { null: Null::Omit, ..action }));
    }
}

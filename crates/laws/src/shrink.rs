//! Makes a history that breaks a law as small as it can be and still break it in the same way.

use crate::{
    Action, Client, History, Kinds, Step, World, Write, play,
    world::{Field, Form, Kind, Leaf, State, Style, VERSIONS},
};

pub fn shrink(mut history: History, kinds: &mut Kinds) -> History {
    let Err((index, breach)) = play(&history, kinds) else { return history };
    history.steps.truncate(index + 1);
    let mut fails_alike = |candidate: &History| {
        candidate.world.is_sound() && play(candidate, kinds).is_err_and(|(_, other)| other.summary == breach.summary)
    };
    let (mut next, mut has_shrunk) = (0, false);
    loop {
        let found = simpler(&history).into_iter().enumerate().skip(next).find(|(_, candidate)| fails_alike(candidate));
        match found {
            Some((position, candidate)) => (history, next, has_shrunk) = (candidate, position, true),
            None if has_shrunk => (next, has_shrunk) = (0, false),
            None => return history,
        }
    }
}

fn simpler(history: &History) -> Vec<History> {
    let mut candidates = Vec::new();
    let mut vary = |change: &dyn Fn(&mut History)| {
        let mut candidate = history.clone();
        change(&mut candidate);
        if candidate != *history {
            candidates.push(candidate);
        }
    };
    for index in (0..history.steps.len()).rev() {
        vary(&|history| drop(history.steps.remove(index)));
    }
    let fields: Vec<_> =
        history.world.fields().into_iter().filter(|field| field.kind != Kind::Leaf(Leaf::Fixed)).collect();
    for field in &fields {
        vary(&|history| {
            let sections = history.world.sections.iter_mut();
            sections.for_each(|section| {
                section.for_all(&mut |parent| parent.children.retain(|child| child.name != field.name));
            });
        });
    }
    for version in 0..VERSIONS.len() {
        vary(&|history| leave_out(&mut history.world, version));
    }
    vary(&|history| history.world.is_guarded = false);
    let plainer: [fn(&mut Field); 3] = [
        |field| field.forms = field.forms.map(|form| form.and(Some(Form::Plain))),
        |field| field.style = Style::Simplest,
        |field| field.defaults = [false; 4],
    ];
    for (field, change) in fields.iter().flat_map(|field| plainer.map(|change| (field, change))) {
        vary(&|history| history.world.change_field(&field.name, change));
    }
    let plainer: [fn(&mut Write); 2] =
        [|write| write.client = Client::MergePatch, |write| write.action = Action::Nothing];
    for (index, change) in (0..history.steps.len()).flat_map(|index| plainer.map(|change| (index, change))) {
        vary(&|history| {
            if let Step::Write(write) = &mut history.steps[index] {
                change(write);
            }
        });
    }
    candidates
}

fn leave_out(world: &mut World, version: usize) {
    if world.states[version] == State::Served {
        world.states[version] = State::Future;
        let above = world.against[version];
        world.against.iter_mut().filter(|against| **against == version).for_each(|against| *against = above);
    }
}

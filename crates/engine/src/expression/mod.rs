//! CEL expressions over the value being converted: compiled once, given only the fields that they read, and metered.

mod calls;
mod library;
mod loops;
mod meter;
mod optional_syntax;
mod reads;
mod translate;
mod tree;
mod validations;

use std::fmt;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, IdedExpr};
use serde_json::Value;
pub use validations::{BrokenValidation, Validations};

use crate::document::Node;
use crate::error::ValueError;
use crate::finding::{Code, Note};
use crate::path::Path;
use crate::schema::Schema;

const MAX_SOURCE_BYTES: usize = 16 << 10;
const MAX_NESTING: u16 = 32;
/// Chains such as `a + b + c` deepen the tree without nesting the text.
const MAX_TREE_DEPTH: usize = 100;

/// Typed by the schema, with exact integers.
const TYPED: &str = "self";
/// Every number in it is a double.
const UNTYPED: &str = "object";

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    library::declare(&mut env)
        .and_then(|()| loops::declare(&mut env))
        .and_then(|()| meter::declare(&mut env))
        .expect("the libraries do not clash");
    Arc::new(env)
});

pub(crate) struct Expression {
    tree: IdedExpr,
    cost: u64,
    context: Context<'static, 'static>,
    schema: Arc<Schema>,
    reads: Vec<Path>,
    variables: Vec<&'static str>,
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expression").field("reads", &self.reads).finish_non_exhaustive()
    }
}

impl Expression {
    /// The notes are about calls that fail whenever they are reached. The rest of the expression works.
    pub fn compile(source: &str, schema: &Arc<Schema>) -> Result<(Self, Vec<Note>), Note> {
        Self::compile_with(source, schema, Vec::new())
    }

    /// `bound` are the names of further variables, which the caller sets.
    fn compile_with(source: &str, schema: &Arc<Schema>, bound: Vec<String>) -> Result<(Self, Vec<Note>), Note> {
        let too_large = || {
            let message = format!(
                "the expression is over {MAX_SOURCE_BYTES} bytes long, or nests or chains over {MAX_NESTING} operations"
            );
            Note::error(Code::LimitExceeded, message, "split it between several rules")
        };
        if source.len() > MAX_SOURCE_BYTES || reads::longest_chain(source) > MAX_TREE_DEPTH * 4 {
            return Err(too_large());
        }
        let mut tree = ENV.parser().max_recursion_depth(MAX_NESTING).parse(source).map_err(|errors| {
            if errors.errors.iter().any(|error| error.msg.to_lowercase().contains("recursion")) {
                return too_large();
            }
            let first = errors.errors.first().map(|error| format!("{} at {}:{}", error.msg, error.pos.0, error.pos.1));
            let message = format!("the expression does not compile: {}", first.unwrap_or_default());
            Note::error(Code::InvalidParameter, message, "correct the CEL")
        })?;
        if tree::is_deeper_than(&mut tree, MAX_TREE_DEPTH) {
            return Err(too_large());
        }
        let mut failing = Vec::new();
        calls::check(&mut tree, &mut failing)?;
        let reads::Reads { paths, variables } = reads::find(&mut tree, schema, bound)?;
        let mut context = Context::with_env(ENV.clone());
        optional_syntax::rewrite(&mut tree);
        let cost = meter::instrument(&mut tree);
        loops::fix_order(&mut tree);
        calls::link(&mut tree, &mut context, &mut 0)?;
        Ok((Self { tree, cost, context, schema: schema.clone(), reads: paths, variables }, failing))
    }

    /// The fields that the expression can see.
    pub fn reads(&self) -> &[Path] {
        &self.reads
    }

    pub fn evaluate(&self, source: &mut Node<'_>) -> Result<Value, ValueError> {
        translate::to_json(&self.run(source)?)
    }

    /// Whether a condition holds. One that selects an absent field does not, as objects may be partial.
    pub fn test(&self, source: &mut Node<'_>) -> Result<bool, ValueError> {
        match self.resolve(source)? {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err(ValueError::new("the condition gives neither true nor false")),
            Err(cel::ExecutionError::NoSuchKey(_)) => Ok(false),
            Err(error) => Err(failed(&error)),
        }
    }

    fn run(&self, source: &mut Node<'_>) -> Result<cel::Value, ValueError> {
        self.resolve(source)?.map_err(|error| failed(&error))
    }

    fn resolve(&self, source: &mut Node<'_>) -> Result<cel::ResolveResult, ValueError> {
        let visible = source.project(&self.reads)?;
        let mut context = self.context.new_inner_scope();
        for variable in &self.variables {
            let schema = (*variable == TYPED).then_some(&*self.schema);
            context.add_variable_as_val(*variable, translate::from_json(&visible, schema));
        }
        meter::metered(self.cost, || context.resolve(&self.tree))
    }
}

fn failed(error: &cel::ExecutionError) -> ValueError {
    ValueError::new("the expression failed").showing(error)
}

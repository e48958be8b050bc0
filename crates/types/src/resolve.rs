//! Choosing an overload, and the common type of several expressions, by PostgreSQL's rules.

use plimsoll_base::{Error, Result, SqlState};

use crate::{Category, Coercion, Function, Type, absent, find_cast, functions_named};

/// The overload that a call means.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub function: &'static Function,
    /// What each argument must be cast to, implicitly. None is polymorphic.
    pub arg_types: Vec<Type>,
    pub result: Type,
}

const ADD_CASTS: &str = "You might need to add explicit type casts.";

enum Failure {
    NoMatch,
    Ambiguous,
}

/// Resolves `name(args)` among the built-in functions and those of `extra` with that name.
pub fn resolve_function(
    name: &str,
    args: &[Type],
    extra: &[&'static Function],
) -> Result<Resolved> {
    let mut named =
        functions_named(name).chain(extra.iter().copied().filter(|f| f.name == name)).peekable();
    if named.peek().is_none() && absent::is_function(name) {
        return Err(Error::unsupported(format_args!("function {name}")));
    }
    let failure = match choose(named.filter(|function| takes(function, args.len())).collect(), args)
    {
        Ok(function) => return instantiate(function, args),
        Err(failure) => failure,
    };
    let list = args.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
    let call = format!("function {name}({list})");
    Err(match failure {
        Failure::NoMatch if absent::is_overload(name, args) => Error::unsupported(call),
        Failure::NoMatch => Error::new(SqlState::UNDEFINED_FUNCTION, call + " does not exist")
            .hint(format!("No function matches the given name and argument types. {ADD_CASTS}")),
        Failure::Ambiguous => Error::new(SqlState::AMBIGUOUS_FUNCTION, call + " is not unique")
            .hint(format!("Could not choose a best candidate function. {ADD_CASTS}")),
    })
}

/// Resolves a prefix operator, given one operand, or an infix one, given two.
pub fn resolve_operator(name: &str, args: &[Type]) -> Result<Resolved> {
    let name = if name == "!=" { "<>" } else { name };
    let candidates: Vec<_> = functions_named(name).filter(|f| f.args.len() == args.len()).collect();
    if let [Type::UNKNOWN, known] | [known, Type::UNKNOWN] = *args
        && let Some(function) = candidates.iter().find(|function| function.args == [known, known])
    {
        return instantiate(function, args);
    }
    // A literal beside a composite value is read as one of its type.
    if let [Type::UNKNOWN, known] | [known, Type::UNKNOWN] = *args
        && known.is_composite()
        && candidates.iter().any(|it| it.args == [Type::RECORD; 2])
    {
        return resolve_operator(name, &[known; 2]);
    }
    let failure = match choose(candidates, args) {
        Ok(function) => return instantiate(function, args),
        Err(failure) => failure,
    };
    let (shown, hint) = match args {
        [left, right] => (format!("{left} {name} {right}"), format!("types. {ADD_CASTS}")),
        _ => (
            args.iter().fold(name.to_owned(), |shown, ty| format!("{shown} {ty}")),
            "type. You might need to add an explicit type cast.".into(),
        ),
    };
    let error = |state, problem: &str| Error::new(state, format!("operator {problem}: {shown}"));
    Err(match failure {
        Failure::NoMatch if absent::is_overload(name, args) => {
            Error::unsupported(format_args!("operator {shown}"))
        }
        Failure::NoMatch => error(SqlState::UNDEFINED_FUNCTION, "does not exist")
            .hint(format!("No operator matches the given name and argument {hint}")),
        Failure::Ambiguous => error(SqlState::AMBIGUOUS_FUNCTION, "is not unique")
            .hint(format!("Could not choose a best candidate operator. {ADD_CASTS}")),
    })
}

/// The type of the branches of a CASE, UNION, VALUES and the like, which `construct` names.
/// Each may still lack an implicit cast to it, which the caller reports.
pub fn common_type(construct: &str, types: &[Type]) -> Result<Type> {
    select_common(types.iter().copied()).map_err(|(chosen, other)| {
        let message = format!("{construct} types {chosen} and {other} cannot be matched");
        Error::new(SqlState::DATATYPE_MISMATCH, message)
    })
}

fn select_common(types: impl Iterator<Item = Type>) -> Result<Type, (Type, Type)> {
    let mut known = types.filter(|&ty| ty != Type::UNKNOWN);
    let first = known.next().unwrap_or(Type::TEXT);
    known.try_fold(first, |chosen, ty| {
        if ty.category() != chosen.category() {
            return Err((chosen, ty));
        }
        let wider = !chosen.is_preferred() && implicit(chosen, ty) && !implicit(ty, chosen);
        Ok(if wider { ty } else { chosen })
    })
}

fn implicit(from: Type, to: Type) -> bool {
    find_cast(from, to, Coercion::Implicit).is_some()
}

fn takes(function: &Function, count: usize) -> bool {
    count + function.optional >= function.args.len()
        && (function.variadic || count <= function.args.len())
}

fn declared(function: &Function, position: usize) -> Type {
    function.args[position.min(function.args.len() - 1)]
}

/// Each argument's type beside the type declared for it.
fn pairs(function: &Function, args: &[Type]) -> impl Iterator<Item = (Type, Type)> + Clone {
    args.iter().enumerate().map(|(position, &arg)| (arg, declared(function, position)))
}

/// What `anyelement` and `anycompatible` stand for in one call.
struct Bindings {
    element: Option<Type>,
    array: Option<Type>,
    range: Option<Type>,
    compatible: Type,
}

/// `None` if the function cannot take these arguments.
fn bind(function: &Function, args: &[Type]) -> Option<Bindings> {
    let (mut element, mut array, mut compatible) = (None, None, Vec::new());
    let (mut range, mut must_be_scalar) = (None, false);
    for (arg, declared) in pairs(function, args).filter(|&(arg, _)| arg != Type::UNKNOWN) {
        let agrees = match declared {
            Type::ANY => true,
            Type::ANYELEMENT | Type::ANYNONARRAY | Type::ANYENUM => {
                must_be_scalar |= declared == Type::ANYNONARRAY;
                *element.get_or_insert(arg) == arg
            }
            Type::ANYARRAY => {
                *array.get_or_insert(arg) == arg
                    && Some(*element.get_or_insert(arg.element()?)) == arg.element()
            }
            Type::ANYRANGE => {
                *range.get_or_insert(arg) == arg
                    && Some(*element.get_or_insert(arg.subtype()?)) == arg.subtype()
            }
            Type::ANYCOMPATIBLE | Type::ANYCOMPATIBLEARRAY => {
                compatible.push(if declared == Type::ANYCOMPATIBLE { arg } else { arg.element()? });
                true
            }
            _ => implicit(arg, declared),
        };
        if !agrees {
            return None;
        }
    }
    let common = select_common(compatible.iter().copied()).ok()?;
    let valid = compatible.iter().all(|&ty| implicit(ty, common))
        && !(must_be_scalar && element?.is_array())
        && (!function.args.contains(&Type::ANYENUM) || element?.is_enum());
    valid.then_some(Bindings { element, array, range, compatible: common })
}

fn instantiate(function: &'static Function, args: &[Type]) -> Result<Resolved> {
    let bound =
        bind(function, args).ok_or_else(|| Error::internal("the chosen overload does not fit"))?;
    let array_of = |ty: Type| {
        let message = || format!("could not find array type for data type {ty}");
        ty.array().ok_or_else(|| Error::new(SqlState::UNDEFINED_OBJECT, message()))
    };
    let element = || {
        let message = "could not determine polymorphic type because input has type unknown";
        bound.element.ok_or_else(|| Error::new(SqlState::DATATYPE_MISMATCH, message))
    };
    let concrete = |declared: Type| match declared {
        Type::ANYELEMENT | Type::ANYNONARRAY | Type::ANYENUM => element(),
        Type::ANYARRAY => bound.array.map_or_else(|| array_of(element()?), Ok),
        Type::ANYRANGE => bound.range.ok_or_else(|| {
            let message =
                "could not determine polymorphic type anyrange because input has type unknown";
            Error::new(SqlState::DATATYPE_MISMATCH, message)
        }),
        Type::ANYCOMPATIBLE => Ok(bound.compatible),
        Type::ANYCOMPATIBLEARRAY => array_of(bound.compatible),
        _ => Ok(declared),
    };
    let arg_types = pairs(function, args).map(|pair| match pair {
        // Only a function that reports its argument's type can tell an untyped literal from text.
        (Type::UNKNOWN, Type::ANY) if function.result != Type::REGTYPE => Ok(Type::TEXT),
        (arg, Type::ANY) => Ok(arg),
        (arg, Type::RECORD) if arg.is_composite() => Ok(arg),
        (_, declared) => concrete(declared),
    });
    Ok(Resolved {
        function,
        arg_types: arg_types.collect::<Result<_>>()?,
        result: concrete(function.result)?,
    })
}

fn choose(
    mut candidates: Vec<&'static Function>,
    args: &[Type],
) -> Result<&'static Function, Failure> {
    if let Some(exact) =
        candidates.iter().find(|f| pairs(f, args).all(|(arg, declared)| arg == declared))
    {
        return Ok(exact);
    }
    candidates.retain(|function| bind(function, args).is_some());
    keep_best(&mut candidates, args, |arg, declared| arg == declared);
    keep_best(&mut candidates, args, |arg, declared| {
        arg == declared || (declared.is_preferred() && declared.category() == arg.category())
    });
    if candidates.len() > 1 {
        narrow_by_categories(&mut candidates, args);
    }
    // Last, suppose that the untyped arguments have the type that all the others share.
    let mut known = args.iter().filter(|&&arg| arg != Type::UNKNOWN);
    if candidates.len() > 1
        && let Some(&shared) = known.next()
        && known.all(|&arg| arg == shared)
    {
        let supposed = vec![shared; args.len()];
        let mut fitting = candidates.iter().filter(|function| bind(function, &supposed).is_some());
        if let (Some(only), None) = (fitting.next(), fitting.next()) {
            return Ok(only);
        }
    }
    match candidates[..] {
        [] => Err(Failure::NoMatch),
        [only] => Ok(only),
        _ => Err(Failure::Ambiguous),
    }
}

/// Keeps the candidates that `matches` accepts at the most positions of known type.
fn keep_best(
    candidates: &mut Vec<&'static Function>,
    args: &[Type],
    matches: fn(Type, Type) -> bool,
) {
    let score = |function: &Function| {
        pairs(function, args)
            .filter(|&(arg, declared)| arg != Type::UNKNOWN && matches(arg, declared))
            .count()
    };
    let best = candidates.iter().map(|function| score(function)).max();
    candidates.retain(|function| Some(score(function)) == best);
}

/// Gives each untyped argument a category, strings if possible, and keeps the candidates that
/// take it there: its preferred type, if any of them does.
fn narrow_by_categories(candidates: &mut Vec<&'static Function>, args: &[Type]) {
    let mut narrowed = candidates.clone();
    for position in (0..args.len()).filter(|&position| args[position] == Type::UNKNOWN) {
        let types = || candidates.iter().map(|function| declared(function, position));
        let category = match declared(candidates[0], position).category() {
            _ if types().any(|ty| ty.category() == Category::String) => Category::String,
            first if types().all(|ty| ty.category() == first) => first,
            _ => return,
        };
        let has_preferred = types().any(|ty| ty.category() == category && ty.is_preferred());
        narrowed.retain(|function| {
            let ty = declared(function, position);
            ty.category() == category && (ty.is_preferred() || !has_preferred)
        });
    }
    if !narrowed.is_empty() {
        *candidates = narrowed;
    }
}

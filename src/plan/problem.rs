//! Mistakes in a topology. Each says what is wrong, where in the text, and the likely fix, and all
//! are shown together.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// A range of bytes in the topology's text.
pub type Span = Range<usize>;

/// One mistake in a topology.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// What is wrong.
    pub message: String,
    /// The likely fix.
    pub help: Option<String>,
    /// The mistake is about these bytes of the topology's text.
    pub place: Option<Span>,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, place: None }
    }

    pub(crate) fn at(span: &Span, message: impl Into<String>) -> Self {
        Self { place: Some(span.clone()), ..Self::new(message) }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

/// The text that problems point into.
#[derive(Debug)]
pub struct Document {
    pub name: String,
    pub text: String,
}

/// Every mistake found in one topology. `Display` shows each in its place.
#[derive(Clone, Debug)]
pub struct Problems {
    pub(crate) document: Arc<Document>,
    /// The problems are in the order of the text.
    pub problems: Vec<Problem>,
    pub(crate) are_in_query: bool,
}

impl Problems {
    /// Whether the mistakes were found in the text of a query.
    pub fn are_in_query(&self) -> bool {
        self.are_in_query
    }

    /// Keeps `Display` from quoting the topology, for a text that the user never saw.
    pub fn without_places(mut self) -> Self {
        self.problems.iter_mut().for_each(|problem| problem.place = None);
        self
    }

    /// The messages and their fixes, without their places.
    pub fn in_one_line(&self) -> String {
        self.problems.iter().map(Problem::to_string).collect::<Vec<_>>().join(". ")
    }

    fn render(&self, problem: &Problem) -> String {
        let text = &self.document.text;
        let place = problem.place.clone().filter(|place| text.get(place.clone()).is_some());
        let Some(place) = place else {
            let help = problem.help.as_ref().map(|help| format!("\nhelp: {help}"));
            return format!("error: {}{}", problem.message, help.unwrap_or_default());
        };
        let group = Group::with_title(Level::ERROR.primary_title(&problem.message))
            .element(
                Snippet::source(text)
                    .path(&self.document.name)
                    .annotation(AnnotationKind::Primary.span(place)),
            )
            .elements(problem.help.iter().map(|help| Level::HELP.message(help)));
        Renderer::plain().render(&[group])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown: Vec<String> = self.problems.iter().map(|it| self.render(it)).collect();
        shown.dedup();
        f.write_str(&shown.join("\n\n"))
    }
}

impl std::error::Error for Problems {}

/// Finds the choice of which `typed` is most likely a misspelling.
pub fn closest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let simplify = |name: &str| name.to_lowercase().replace([' ', '_', '-'], "");
    let typed = simplify(typed);
    let allowed = (typed.chars().count() / 3).clamp(1, 3);
    let near = |choice: &'a str| {
        let simple = simplify(choice);
        let distance = (simple.len().abs_diff(typed.len()) <= 4 * allowed && typed.len() <= 256)
            .then(|| strsim::osa_distance(&typed, &simple))?;
        (distance <= allowed && distance < typed.chars().count()).then_some((distance, choice))
    };
    choices
        .into_iter()
        .filter_map(near)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, choice)| choice)
}

/// Gives "did you mean ...?", or else lists the `choices`. `what` is their plural, such as
/// "columns".
pub fn suggest(typed: &str, choices: &[&str], what: &str) -> String {
    const LISTED: usize = 30;
    if let Some(choice) = closest(typed, choices.iter().copied()) {
        return format!("did you mean `{choice}`?");
    }
    if choices.is_empty() {
        return format!("there are no {what}");
    }
    let listed: Vec<String> =
        choices.iter().take(LISTED).map(|choice| format!("`{choice}`")).collect();
    let more = if choices.len() > LISTED { ", ..." } else { "" };
    format!("the {what} are {}{more}", listed.join(", "))
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;
use wstack_api::hooks::SystemPrompt;
use wstack_api::{
    Access, Context, Counter, Error, Hook, Host, Output, Plan, Plugin, Registry, Result, Tool,
};

use super::notebook::Notebook;
use super::one_line;
use crate::status::Status;

const HEADING: &str = "Facts recorded about this project (`kg_query` finds more):";
const MAX_PROMPT_FACTS: usize = 20;

pub struct KnowledgeGraph {
    config: Config,
    facts: Notebook<Fact>,
    status: Status,
    added: Counter,
    merged: Counter,
    removed: Counter,
}

/// Keeps subject-relation-object facts about a project, and tells the model those that bear on its
/// task.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// A file for the facts, from the project's root. Empty keeps them in the project's state
    /// directory.
    file_path: String,
    /// How many facts a project may have. Beyond it, `kg_add_fact` fails.
    #[default(200)]
    max_facts: usize,
    /// How long each field of a fact may be.
    #[default(300)]
    max_fact_chars: usize,
    /// Put up to 20 facts of medium or high confidence in the system prompt. Adding and removing
    /// one then needs approval.
    #[default(true)]
    contribute_to_system_prompt: bool,
    /// The most characters that the facts add to the system prompt.
    #[default(1500)]
    contribute_max_chars: usize,
}

#[derive(Serialize, Deserialize)]
struct Fact {
    id: String,
    subject: String,
    relation: String,
    object: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    confidence: Confidence,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Confidence {
    Low,
    #[default]
    Medium,
    High,
}

impl Fact {
    fn triple(&self) -> [String; 3] {
        [&self.subject, &self.relation, &self.object].map(|field| field.to_lowercase())
    }
}

impl Plugin for KnowledgeGraph {
    const NAME: &str = "knowledge-graph";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            facts: Notebook::open::<Self>(&config.file_path, host),
            config,
            status: Status::of::<Self>(host),
            added: host.counter("added"),
            merged: host.counter("merged"),
            removed: host.counter("removed"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<SystemPrompt>()
            .tool::<Add>()
            .tool::<Query>()
            .tool::<Remove>()
            .tool::<Show>();
    }
}

impl Hook<SystemPrompt> for KnowledgeGraph {
    async fn on(
        &self,
        SystemPrompt { task, .. }: &SystemPrompt,
        cx: &Context,
    ) -> Result<Option<String>> {
        if !self.config.contribute_to_system_prompt {
            return Ok(None);
        }
        let facts = self
            .facts
            .read(cx)
            .await
            .inspect_err(|error| cx.warn(format!("facts are left out: {error}")))?;
        Ok(contribution(&facts, task, self.config.contribute_max_chars))
    }
}

/// Chosen by relevance and then by recency, but listed oldest first: the same choice gives the same
/// text.
fn contribution(facts: &[Fact], task: &str, max_chars: usize) -> Option<String> {
    let trusted = facts
        .iter()
        .filter(|fact| fact.confidence != Confidence::Low);
    let lines: Vec<_> = trusted
        .map(|it| format!("\n- {} {} {}", it.subject, it.relation, it.object))
        .collect();
    let scores = wstack_analysis::search::bm25::scores(task, &lines);
    let mut ranked = Vec::from_iter((0..lines.len()).rev());
    ranked.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));

    let mut room = max_chars.checked_sub(HEADING.len())?;
    let fits = |index: &usize| {
        room.checked_sub(lines[*index].chars().count())
            .map(|left| room = left)
            .is_some()
    };
    let mut chosen: Vec<_> = ranked
        .into_iter()
        .filter(fits)
        .take(MAX_PROMPT_FACTS)
        .collect();
    chosen.sort_unstable();
    (!chosen.is_empty()).then(|| {
        chosen
            .iter()
            .fold(HEADING.to_owned(), |text, index| text + &lines[*index])
    })
}

/// Records a fact about this project for later sessions, such as `billing` `depends_on` `ledger`.
#[derive(Deserialize, JsonSchema)]
struct Add {
    subject: String,
    relation: String,
    object: String,
    /// Where it was learnt, such as a file.
    source: Option<String>,
    /// `medium` by default. A `low` fact is only found by a query.
    confidence: Option<Confidence>,
}

impl Tool<Add> for KnowledgeGraph {
    const NAME: &str = "kg_add_fact";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, input: Add, cx: &Context) -> Result<Plan<'_>> {
        let line = |field, text: &str| {
            one_line(
                field,
                text,
                self.config.max_fact_chars,
                "knowledge-graph.maxFactChars",
            )
        };
        let fact = Fact {
            id: String::new(),
            subject: line("subject", &input.subject)?,
            relation: line("relation", &input.relation)?,
            object: line("object", &input.object)?,
            source: input
                .source
                .filter(|it| !it.trim().is_empty())
                .map(|it| line("source", &it))
                .transpose()?,
            confidence: input.confidence.unwrap_or_default(),
        };
        let source = fact.source.as_deref().unwrap_or_default();
        cx.refuse_secrets(&[&fact.subject, &fact.relation, &fact.object, source].join(" "))
            .await?;
        let (max_facts, added, merged) = (
            self.config.max_facts,
            self.added.clone(),
            self.merged.clone(),
        );
        let subject = format!(
            "for this project: {} {} {}",
            fact.subject, fact.relation, fact.object
        );
        let plan = self.facts.change(cx, move |page| {
            let triple = fact.triple();
            if let Some(known) = page.entries.iter_mut().find(|known| known.triple() == triple) {
                known.source = fact.source.or(known.source.take());
                known.confidence = input.confidence.unwrap_or(known.confidence);
                merged.increment();
                return Ok(format!("Merged with {}, which says the same.", known.id));
            }
            if page.entries.len() >= max_facts {
                return Err(Error::limit(format!("this project may have {max_facts} facts, and has no room for more"))
                    .hint("remove one with `kg_remove_fact`; the user can raise `extensions.knowledge-graph.maxFacts`"));
            }
            let id = page.new_id("kg");
            page.entries.push(Fact { id: id.clone(), ..fact });
            added.increment();
            Ok(format!("Recorded as {id}."))
        });
        Ok(plan
            .about(subject)
            .confirm_if(self.config.contribute_to_system_prompt))
    }
}

/// Finds recorded facts about this project, newest first. Each text filter is a substring, in any
/// case.
#[derive(Deserialize, JsonSchema)]
struct Query {
    subject: Option<String>,
    relation: Option<String>,
    object: Option<String>,
    confidence: Option<Confidence>,
    /// 20 by default.
    limit: Option<usize>,
}

impl Tool<Query> for KnowledgeGraph {
    const NAME: &str = "kg_query";

    async fn prepare(&self, query: Query, cx: &Context) -> Result<Plan<'_>> {
        let wanted = [query.subject, query.relation, query.object]
            .map(|it| it.unwrap_or_default().to_lowercase());
        let mut facts = self.facts.read(cx).await?;
        facts.retain(|fact| {
            fact.triple()
                .iter()
                .zip(&wanted)
                .all(|(field, part)| field.contains(part))
                && query
                    .confidence
                    .is_none_or(|confidence| confidence == fact.confidence)
        });
        let shown: Vec<_> = facts.iter().rev().take(query.limit.unwrap_or(20)).collect();
        Ok(Plan::new().say(Output::json(
            &json!({ "total": facts.len(), "facts": shown }),
        )?))
    }
}

/// Removes a recorded fact.
#[derive(Deserialize, JsonSchema)]
struct Remove {
    /// `kg-N`.
    id: String,
}

impl Tool<Remove> for KnowledgeGraph {
    const NAME: &str = "kg_remove_fact";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Remove { id }: Remove, cx: &Context) -> Result<Plan<'_>> {
        let removed = self.removed.clone();
        let subject = id.clone();
        let plan = self.facts.change(cx, move |page| {
            let index = page
                .entries
                .iter()
                .position(|fact| fact.id == id)
                .ok_or_else(|| {
                    Error::not_found(format!("there is no fact `{id}`"))
                        .hint("`kg_query` shows the ids")
                })?;
            page.entries.remove(index);
            removed.increment();
            Ok(format!("Removed {id}."))
        });
        Ok(plan
            .about(subject)
            .confirm_if(self.config.contribute_to_system_prompt))
    }
}

/// Shows how many facts are recorded about this project, and the knowledge-graph plugin's options.
#[derive(Deserialize, JsonSchema)]
struct Show {}

impl Tool<Show> for KnowledgeGraph {
    const NAME: &str = "kg_status";

    async fn prepare(&self, _: Show, cx: &Context) -> Result<Plan<'_>> {
        self.status.show(
            &self.config,
            json!({ "facts": self.facts.read(cx).await?.len() }),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prompt_has_twenty_facts_the_relevant_ones_among_them() {
        let fact = |number| {
            let fact = json!({ "id": "", "subject": format!("s{number}"), "relation": "r", "object": "o", "confidence": "high" });
            serde_json::from_value(fact).unwrap()
        };
        let facts: Vec<Fact> = (0..30).map(fact).collect();
        let text = contribution(&facts, "change S3", 1500).unwrap();
        let expected = [3]
            .into_iter()
            .chain(11..30)
            .map(|number| format!("- s{number} r o"));
        assert_eq!(
            Vec::from_iter(text.lines().skip(1)),
            Vec::from_iter(expected)
        );
    }
}

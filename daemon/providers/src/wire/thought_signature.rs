//! Gemini's signatures on its own thoughts. They matter in every format that can carry a Gemini
//! model.

use crate::wire::model::version;

/// The name of the field that holds a signature in Gemini's own API.
pub(crate) const FIELD: &str = "thoughtSignature";

/// What Google takes in place of a signature on a call that the model did not make itself.
pub(crate) const PLACEHOLDER: &str = "skip_thought_signature_validator";

/// Whether a model rejects a call without a signature, as Gemini 3 and later do. A name with no
/// version stands for a recent model.
pub(crate) fn is_required_by(model: &str) -> bool {
    model.starts_with("gemini-") && version(model, "gemini-").is_none_or(|(major, _)| major >= 3)
}

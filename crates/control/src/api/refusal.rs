use std::fmt::Display;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Mistake;

/// Why a request was not carried out. Nothing has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    /// The HTTP status.
    #[serde(skip)]
    pub status: StatusCode,
    /// What is wrong.
    pub error: String,
    /// How to mend it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The configuration or route file that has the mistake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line of that file, or the place in a list of changes, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, error: impl Display) -> Self {
        Self { status, error: error.to_string(), ..Self::default() }
    }

    /// The request is at fault, so a command exits with 2.
    pub(crate) fn input(error: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }

    /// The request is sound but cannot be met now, so a command exits with 1.
    pub(crate) fn work(error: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, error)
    }

    pub(crate) fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Whether the request is at fault.
    pub fn is_of_input(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 413 | 422)
    }
}

impl Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "{file}:{line}: ")?,
            (Some(file), None) => write!(out, "{file}: ")?,
            (None, _) => {}
        }
        out.write_str(&self.error)?;
        self.hint.iter().try_for_each(|hint| write!(out, "\n  hint: {hint}"))
    }
}

impl From<penstock_dataplane::Error> for Refusal {
    fn from(error: penstock_dataplane::Error) -> Self {
        let is_of_input = matches!(error, penstock_dataplane::Error::BadInput(_));
        if is_of_input { Self::input(error) } else { Self::work(error) }
    }
}

impl From<Mistake> for Refusal {
    fn from(Mistake { file, line, message, hint }: Mistake) -> Self {
        Self { file: Some(file), line, ..Self::input(message).hint(hint) }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

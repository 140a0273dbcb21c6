//! Attaching ports to bridges and VRFs, and taking them off again.

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{Query, State},
    http::{Method, StatusCode},
    response::Response,
};
use penstock_dataplane::Handle;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Refusal, blocking, work::list};
use crate::attachments::{self, Attachment, OwnedAttachment, records::Records};

/// Gives an [`OwnedAttachment`] on each line, and takes an [`Attachment`].
pub const PATH: &str = "/v1/attachments";

/// How to attach.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    /// Only say whether it would fit.
    #[serde(default)]
    pub dry_run: bool,
}

/// Which to take off.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Detach {
    /// Its port's name.
    pub name: String,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new(Method::GET, PATH, "The attachments", read).gives_lines::<OwnedAttachment>(),
        Endpoint::new(Method::POST, PATH, "Attach a port, which `apply` then leaves alone", attach)
            .query::<Attach>()
            .takes::<Attachment>(),
        Endpoint::new(Method::DELETE, PATH, "Take an attachment off, if it is there", detach)
            .query::<Detach>(),
    ]
}

async fn read(
    State(handle): State<Handle>,
    Extension(records): Extension<Option<Records>>,
) -> Result<Response, Refusal> {
    let work = move || {
        let all: Vec<_> = handle.control().settings().attachments().iter().map(Attachment::from).collect();
        list(all.into_iter().map(move |it| OwnedAttachment::new(it, records.as_ref())))
    };
    blocking(work).await
}

async fn attach(
    State(handle): State<Handle>,
    Query(Attach { dry_run }): Query<Attach>,
    body: Bytes,
) -> Result<StatusCode, Refusal> {
    let Json(attachment) =
        Json::<Attachment>::from_bytes(&body).map_err(|it| Refusal::input(it.body_text()))?;
    blocking(move || attachments::attach(&mut handle.control(), &[attachment], dry_run)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn detach(
    State(handle): State<Handle>,
    Query(Detach { name }): Query<Detach>,
) -> Result<StatusCode, Refusal> {
    blocking(move || attachments::detach(&mut handle.control(), &name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! One operation of the API. The router and the OpenAPI description are both made from these.

use axum::{
    handler::Handler,
    http::Method,
    routing::{MethodFilter, MethodRouter, on},
};
use penstock_dataplane::Handle;
use schemars::{JsonSchema, Schema, SchemaGenerator};

type MakeSchema = fn(&mut SchemaGenerator) -> Schema;

/// A body's media type, and its schema if it is made of JSON.
pub type Content = (&'static str, Option<MakeSchema>);

const JSON: &str = "application/json";
const MOST_BODY_BYTES: usize = 64 << 10;

pub struct Endpoint {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub handler: MethodRouter<Handle>,
    pub query: Option<MakeSchema>,
    pub takes: Option<Content>,
    /// Without it, success is status 204.
    pub gives: Option<Content>,
    pub most_body_bytes: usize,
    pub is_public: bool,
}

impl Endpoint {
    pub fn new<T: 'static>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<T, Handle>,
    ) -> Self {
        let filter = MethodFilter::try_from(method.clone()).expect("a standard method");
        Self {
            method,
            path,
            summary,
            handler: on(filter, handler),
            query: None,
            takes: None,
            gives: None,
            most_body_bytes: MOST_BODY_BYTES,
            is_public: false,
        }
    }

    /// Its query string has the fields of `Q`.
    pub fn query<Q: JsonSchema>(self) -> Self {
        Self { query: Some(Q::json_schema), ..self }
    }

    /// Its request is a `T` in JSON.
    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { takes: Some((JSON, Some(SchemaGenerator::subschema_for::<T>))), ..self }
    }

    pub fn takes_media(self, media_type: &'static str) -> Self {
        Self { takes: Some((media_type, None)), ..self }
    }

    /// Its answer is a `T` in JSON.
    pub fn gives<T: JsonSchema>(self) -> Self {
        Self { gives: Some((JSON, Some(SchemaGenerator::subschema_for::<T>))), ..self }
    }

    /// Its answer is a stream with a `T` on each line.
    pub fn gives_lines<T: JsonSchema>(self) -> Self {
        Self { gives: Some((super::Sink::LINES, Some(SchemaGenerator::subschema_for::<T>))), ..self }
    }

    pub fn gives_media(self, media_type: &'static str) -> Self {
        Self { gives: Some((media_type, None)), ..self }
    }

    pub fn most_body_bytes(self, most_body_bytes: usize) -> Self {
        Self { most_body_bytes, ..self }
    }

    /// It changes nothing, and tells no more than counters do. A listener with no token serves it.
    pub fn public(self) -> Self {
        Self { is_public: true, ..self }
    }
}

//! The API's description of itself, made from its endpoints and their types.

use axum::{Json, http::Method};
use schemars::{Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{Endpoint, Refusal, endpoint::Content};

/// Gives an OpenAPI 3.1 document.
pub const PATH: &str = "/v1/openapi.json";

pub(super) fn endpoints() -> Vec<Endpoint> {
    let read = async || Json(describe(&super::endpoints()));
    vec![Endpoint::new(Method::GET, PATH, "This description", read).gives::<Value>().public()]
}

fn describe(endpoints: &[Endpoint]) -> Value {
    let settings = SchemaSettings::draft2020_12();
    let mut schemas = settings.with(|it| it.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths = json!({});
    for endpoint in endpoints {
        paths[endpoint.path][endpoint.method.as_str().to_lowercase()] = operation(endpoint, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "penstock",
            "description": "Reads and changes a running data plane. The Unix socket needs no token.",
            "version": env!("CARGO_PKG_VERSION"),
        },
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(endpoint: &Endpoint, schemas: &mut SchemaGenerator) -> Value {
    let name = endpoint.path.trim_start_matches("/v1").replace(['/', '.'], "_");
    let refusal = json!({"application/json": {"schema": schemas.subschema_for::<Refusal>()}});
    let mut operation = json!({
        "operationId": endpoint.method.as_str().to_lowercase() + &name,
        "summary": endpoint.summary,
        "responses": {"default": {"description": "Refused; nothing has changed", "content": refusal}},
    });
    match endpoint.gives {
        Some(gives) => {
            operation["responses"]["200"] = json!({"description": "Done", "content": content(gives, schemas)})
        }
        None => operation["responses"]["204"] = json!({"description": "Done"}),
    }
    if let Some(takes) = endpoint.takes {
        let limit = format!("At most {} bytes", endpoint.most_body_bytes);
        operation["requestBody"] =
            json!({"required": true, "description": limit, "content": content(takes, schemas)});
    }
    if let Some(query) = endpoint.query {
        operation["parameters"] = parameters(&query(schemas));
    }
    operation
}

fn content((media_type, schema): Content, schemas: &mut SchemaGenerator) -> Value {
    json!({ media_type: schema.map_or(json!({}), |schema| json!({"schema": schema(schemas)})) })
}

fn parameters(query: &Schema) -> Value {
    let query = query.as_value();
    let parameter = |(name, schema): (&String, &Value)| {
        let required = query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        json!({"name": name, "in": "query", "required": required, "schema": schema})
    };
    query["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

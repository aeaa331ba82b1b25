//! Reads the servers' lists of models. A list is only advice: services leave out aliases and
//! deployments, and some give no list.

use serde_json::{Value, json};

use super::ServerPool;
use crate::Error;
use crate::error::ServerFailure;
use crate::server::http::{FailureKind, RequestError};

const NAME_CHECKS: usize = 4;
const NAME_ADVICE: &str = "add #MODEL to the URL";

fn entries(listing: &Value) -> &[Value] {
    listing["data"].as_array().or(listing.as_array()).map_or(&[], Vec::as_slice)
}

fn model_names(listing: &Value) -> Vec<&str> {
    entries(listing).iter().filter_map(|model| model["id"].as_str()).collect()
}

fn entry<'a>(listing: &'a Value, model: &str) -> Option<&'a Value> {
    let is_this_model = |name: &str| {
        [Some(name), name.strip_suffix(":latest"), name.strip_prefix("models/")]
            .contains(&Some(model))
    };
    entries(listing).iter().find(|entry| entry["id"].as_str().is_some_and(is_this_model))
}

impl ServerPool {
    /// Takes the only listed model if none is named, and checks each server that gave a list.
    pub(super) fn find_model(
        &mut self,
        listings: Vec<Result<Value, RequestError>>,
    ) -> Result<(), Error> {
        self.listing = listings.iter().flatten().next().cloned().unwrap_or_default();
        if self.model.is_empty() {
            self.listing = match self.with_connection(|connection| connection.get("models")) {
                Err(error) if error.is_refusal() => {
                    return Err(Error::Setting(format!(
                        "{NAME_ADVICE}, since no model is listed: {error}"
                    )));
                }
                listing => listing?,
            };
            self.model = match &model_names(&self.listing)[..] {
                [only] => (*only).into(),
                _ => return Err(self.name_error(0, NAME_ADVICE, &self.listing)),
            };
        }
        let mut given = listings
            .iter()
            .enumerate()
            .filter_map(|(server, listing)| Some((server, listing.as_ref().ok()?)));
        given.try_for_each(|(server, listing)| self.verify_model(server, listing))
    }

    /// Returns the model's entry in the list, or null. OpenRouter's variants, such as `NAME:nitro`,
    /// have the entry of their name.
    pub(crate) fn listed_model(&self) -> &Value {
        let plain = || entry(&self.listing, self.model.rsplit_once(':')?.0);
        entry(&self.listing, &self.model).or_else(plain).unwrap_or(&Value::Null)
    }

    /// Adds the listed names to the `error` of a first request, if the model is not among them.
    pub(crate) fn with_listed_names(&self, error: Error) -> Error {
        let is_unlisted = self.listed_model().is_null() && !entries(&self.listing).is_empty();
        match error.is_refusal() && is_unlisted {
            true => self.name_error(0, &error.to_string(), &self.listing),
            false => error,
        }
    }

    /// Fails if a server lists other models only, and answers to any name as llama-server does. A
    /// server that is busy stays unverified, and is checked again before it is used.
    pub(super) fn verify_model(&self, server: usize, listing: &Value) -> Result<(), Error> {
        let client = &self.servers[server];
        let is_doubtful = entry(listing, &self.model).is_none()
            && !entries(listing).is_empty()
            && client.address.deployment().is_none();
        let messages = [json!({ "role": "user", "content": "Hello" })];
        let made_up = json!({ "model": "no-such-model", "messages": messages, "max_tokens": 1 });
        // Only a rejection shows that the server checks names, or else a failure that recurs.
        for _ in (0..NAME_CHECKS).filter(|_| is_doubtful) {
            let Err(error) = client.send("chat/completions", Some(&made_up)) else {
                let problem =
                    format!("it has no model `{}`, and would answer with another", self.model);
                return Err(self.name_error(server, &problem, listing));
            };
            match error.kind {
                FailureKind::Final(ServerFailure::Rejected) => break,
                FailureKind::Final(_) | FailureKind::Internal => {}
                FailureKind::Unreachable | FailureKind::Transient(_) => {
                    self.back_off(server, &error);
                    return Ok(());
                }
            }
        }
        self.state().health[server].is_verified = true;
        Ok(())
    }

    fn name_error(&self, server: usize, problem: &str, listing: &Value) -> Error {
        let client = &self.servers[server];
        let names = model_names(listing).join(", ");
        let names = if names.is_empty() { "none".into() } else { client.quote(&names) };
        let problem = format!("{problem}; the server lists {names}");
        Error::Reference { reference: client.address.base.clone(), problem }
    }
}

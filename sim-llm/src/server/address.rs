//! Parses a reference to servers, which has the form `URL[,URL...][#MODEL]`.

use std::net::IpAddr;

use ureq::http::Uri;

use super::settings::{API_KEY_VARIABLE, HEADERS_VARIABLE};
use crate::Error;
use crate::files::env_var;

const MAX_SERVERS: usize = 256;
/// The one query that a URL may have. Azure needs it, and it is no secret.
const VERSION_QUERY: &str = "api-version=";
const AZURE_HOSTS: &str = ".azure.com";
/// The path of OpenAI's API on the hosts that do not have it at `/v1`, by the ends of their names.
const API_PATHS: [(&str, &str); 3] = [
    (AZURE_HOSTS, "/openai/v1"),
    ("generativelanguage.googleapis.com", "/v1beta/openai"),
    ("openrouter.ai", "/api/v1"),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ServerAddress {
    /// The URL that OpenAI's paths are appended to, such as `http://localhost:8000/v1`.
    pub(super) base: String,
    /// The query that follows every path, with its question mark, or else nothing.
    query: String,
    pub(super) is_loopback: bool,
    pub(super) is_azure: bool,
}

impl ServerAddress {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let uri: Uri = text.trim().parse().map_err(|_| "it is not a URL")?;
        let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme));
        let (scheme, authority) =
            scheme.zip(uri.authority()).ok_or("a URL starts with http:// or https://")?;
        let path = uri.path().trim_end_matches('/');
        let endings = ["/chat/completions", "/completions", "/models"];
        let path = endings.iter().find_map(|ending| path.strip_suffix(ending)).unwrap_or(path);
        let host = authority.host().trim_matches(['[', ']']);
        let known_path = API_PATHS.iter().find(|(ending, _)| host.ends_with(ending));
        let path = if path.is_empty() { known_path.map_or("/v1", |(_, path)| path) } else { path };
        Ok(Self {
            base: format!("{scheme}://{authority}{path}"),
            query: uri.query().map(|query| format!("?{query}")).unwrap_or_default(),
            is_azure: host.ends_with(AZURE_HOSTS) || uri.query().is_some(),
            is_loopback: host.eq_ignore_ascii_case("localhost")
                || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        })
    }

    /// Returns the URL of an endpoint. A path that starts with a slash is the server's own, and any
    /// other is part of OpenAI's API.
    pub(super) fn url(&self, path: &str) -> String {
        let Self { base, query, .. } = self;
        match path.starts_with('/') {
            true => format!("{}{path}{query}", base.strip_suffix("/v1").unwrap_or(base)),
            false => format!("{base}/{path}{query}"),
        }
    }

    /// Returns the Azure deployment that the URL names. It decides the model, whatever is asked for.
    pub(super) fn deployment(&self) -> Option<&str> {
        self.base.split_once("/openai/deployments/").map(|(_, name)| name)
    }
}

/// Tells whether a model reference names servers, rather than files.
pub fn is_server(reference: &str) -> bool {
    reference.contains("://")
}

/// Tells whether using these servers would send the user's API key or headers to another machine.
pub fn sends_key_away(reference: &str) -> bool {
    let is_remote = |(addresses, _): (Vec<ServerAddress>, _)| {
        addresses.iter().any(|address| !address.is_loopback)
    };
    is_server(reference)
        && env_var(API_KEY_VARIABLE).or(env_var(HEADERS_VARIABLE)).is_some()
        && parse(reference).is_ok_and(is_remote)
}

/// Fails if a reference to servers can never work, or contains a secret.
pub fn check_reference(reference: &str) -> Result<(), Error> {
    if is_server(reference) { parse(reference).map(drop) } else { Ok(()) }
}

/// Returns the servers' addresses, and the model's name if the reference gives one.
pub(super) fn parse(reference: &str) -> Result<(Vec<ServerAddress>, Option<String>), Error> {
    let (urls, model) = reference.split_once('#').unwrap_or((reference, ""));
    let is_version = |query: &str| {
        let version = query.trim().strip_prefix(VERSION_QUERY);
        version
            .is_some_and(|version| version.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    };
    let mut queries = urls.split(',').filter_map(|url| Some(url.split_once('?')?.1));
    if urls.contains('@') || !queries.all(is_version) {
        return Err(Error::Setting(format!(
            "a server's URL cannot have a password, or any query but `api-version`, since a run keeps it; put the key in {API_KEY_VARIABLE}"
        )));
    }
    let refuse = |problem: String| Error::Reference { reference: reference.into(), problem };
    let mut addresses = Vec::new();
    for url in urls.split(',').filter(|url| !url.trim().is_empty()) {
        let address = ServerAddress::parse(url).map_err(|problem| refuse(problem.into()))?;
        if addresses.len() == MAX_SERVERS {
            return Err(refuse(format!("there may be {MAX_SERVERS} servers at most")));
        } else if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    if addresses.is_empty() {
        return Err(refuse("the URL comes first, and then #MODEL".into()));
    }
    let model = Some(model.trim()).filter(|name| !name.is_empty()).or(addresses[0].deployment());
    let model = model.map(String::from);
    Ok((addresses, model))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_means_the_same_however_much_of_its_path_is_given() {
        let urls = "http://h:1, http://h:1/,http://h:1/v1/,http://h:1/v1/chat/completions,#a/b:c";
        let (addresses, model) = parse(urls).unwrap();
        assert_eq!(addresses.len(), 1);
        assert_eq!(model.unwrap(), "a/b:c");
        let urls = ["models", "/tokenize"].map(|path| addresses[0].url(path));
        assert_eq!(urls, ["http://h:1/v1/models", "http://h:1/tokenize"]);
        let (addresses, _) = parse("https://h/api/openai").unwrap();
        assert_eq!(addresses[0].base, "https://h/api/openai");
    }

    #[test]
    fn a_hosted_service_needs_only_the_url_that_its_portal_shows() {
        let chat_url = |url| parse(url).unwrap().0[0].url("chat/completions");
        assert_eq!(
            chat_url("https://openrouter.ai"),
            "https://openrouter.ai/api/v1/chat/completions"
        );
        assert!(
            chat_url("https://a.openai.azure.com/").ends_with(".com/openai/v1/chat/completions")
        );
        let target =
            "https://h/openai/deployments/mine/chat/completions?api-version=2025-01-01-preview";
        assert_eq!(chat_url(target), target);
        assert_eq!(parse(target).unwrap().1.unwrap(), "mine");
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let hosts =
            ["127.0.0.1:1", "[::1]:1", "LOCALHOST", "localhost.example", "127.0.0.1.example"];
        let is_loopback = |host| {
            let (addresses, _) = parse(&format!("http://{host}")).unwrap();
            addresses[0].is_loopback
        };
        assert_eq!(hosts.map(is_loopback), [true, true, true, false, false]);
    }

    #[test]
    fn a_secret_in_a_url_is_refused_and_not_repeated() {
        for url in
            ["http://me:secret@h/v1", "http://h/v1?key=secret", "http://h?api-version=1&key=secret"]
        {
            let error = parse(url).unwrap_err().to_string();
            assert!(error.contains(API_KEY_VARIABLE) && !error.contains("secret"), "{error}");
        }
        assert!(parse("ftp://h").is_err() && parse("#http://h").is_err());
    }
}

//! Makes HTTP clients that look up host names on the calling thread.
//!
//! To bound a lookup's time, `ureq` starts a thread for each request and detaches it. glibc's
//! `pthread_detach` can crash if that thread ends at the same moment, and a run makes millions of
//! requests. So lookups are bounded only by the system resolver's own timeouts.

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::time::Duration;
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

pub(crate) fn http_agent(config: Config) -> ureq::Agent {
    ureq::Agent::with_parts(config, DefaultConnector::default(), BlockingResolver)
}

#[derive(Debug)]
struct BlockingResolver;

impl Resolver for BlockingResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let unbounded = NextTimeout { after: Duration::NotHappening, ..timeout };
        DefaultResolver::default().resolve(uri, config, unbounded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A lookup on another thread would not be back before a timeout of zero.
    #[test]
    fn a_lookup_waits_for_no_other_thread() {
        let uri = Uri::from_static("http://127.0.0.1:8080");
        let timeout = NextTimeout {
            after: Duration::from_secs(0),
            reason: ureq::Timeout::Resolve,
            per_read: None,
            per_write: None,
        };
        for _ in 0..100 {
            let found = BlockingResolver.resolve(&uri, &Config::default(), timeout).unwrap();
            assert_eq!(found[0].to_string(), "127.0.0.1:8080");
        }
    }
}

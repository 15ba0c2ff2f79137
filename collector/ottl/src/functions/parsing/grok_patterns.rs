//! The grok patterns that are built in.
//!
//! The `grok` crate has Logstash's older set. The Go collector's differs: it has no look-around,
//! and its keys follow the Elastic Common Schema. So only patterns that mean the same in both come
//! from the crate, and its vendors' patterns, which would give other keys, are left out.

#[rustfmt::skip]
const FROM_CRATE: &[&str] = &[
    "CISCOMAC", "COMBINEDAPACHELOG", "COMMONAPACHELOG", "COMMONMAC", "CRON_ACTION", "DATA", "DATE", "DATESTAMP",
    "DATESTAMP_OTHER", "DATESTAMP_RFC2822", "DATESTAMP_RFC822", "DATE_EU", "DATE_US", "EMAILADDRESS", "GREEDYDATA",
    "HOSTNAME", "HOSTPORT", "HOUR", "HTTPDATE", "HTTPDERROR_DATE", "HTTPDUSER", "HTTPD_ERRORLOG", "INT", "IP",
    "IPORHOST", "IPV6", "ISO8601_TIMEZONE", "MAC", "MINUTE", "MONTHDAY", "NONNEGINT", "NOTSPACE", "NUMBER", "PATH",
    "POSINT", "PROG", "QS", "SPACE", "SYSLOG5424PRINTASCII", "SYSLOG5424SD", "SYSLOGHOST", "SYSLOGLINE",
    "SYSLOGTIMESTAMP", "TIMESTAMP_ISO8601", "TTY", "URIPROTO", "USER", "USERNAME", "UUID", "WINDOWSMAC", "WORD",
];

pub(super) fn built_in(name: &str) -> Option<&'static str> {
    let from_crate = || {
        grok::patterns()
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, regex)| *regex)
    };
    if FROM_CRATE.contains(&name) {
        return from_crate();
    }
    general(name)
        .or_else(|| httpd(name))
        .or_else(|| syslog(name))
}

fn general(name: &str) -> Option<&'static str> {
    Some(match name {
        "BOOL" => "true|false",
        "BASE10NUM" => r"[-+]?\d+(?:\.\d+)?|\.\d+",
        "BASE16NUM" => r"[-+]?(?:0x)?[[:xdigit:]]+",
        "BASE16FLOAT" => r"[-+]?(?:0x)?[[:xdigit:]]+(?:\.[[:xdigit:]]*)?",
        "QUOTEDSTRING" => r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#,
        "URN" => r"urn:[[:alnum:]][-[:alnum:]]{0,31}:[-\w!#$'()*+,./:;=?@]+",
        "IPV4" => r"(?:(?:25[0-5]|2[0-4]\d|[01]?\d{1,2})\.){3}(?:25[0-5]|2[0-4]\d|[01]?\d{1,2})",
        "EMAILLOCALPART" => r"[[:alpha:]][-\w+,./:;<=]+",
        "UNIXPATH" => r"(?:/[-\w!$%+,.:@~]+)+",
        "WINPATH" => r"[[:alpha:]]+:(?:\\[^*?\\]+)+",
        "URIHOST" => "%{IPORHOST}(?::%{POSINT})?",
        "URIPATH" => r"(?:/[-\w!#$%&'()*+,.:;=@{}~]+)+",
        "URIQUERY" => r"[-\w!#$%&'()*+,./:;<=>?@\[\]{|}~]*",
        "URIPARAM" => r"\?%{URIQUERY}",
        "URIPATHPARAM" => r"%{URIPATH}(?:\?%{URIQUERY})?",
        "URI" => {
            r"%{URIPROTO}://(?:%{USER}(?::[^@]*)?@)?%{URIHOST}(?:%{URIPATH}(?:\?%{URIQUERY})?)?"
        }
        "MONTH" => concat!(
            r"\b(?:January|February|March|April|May|June|July|August|September|October|November|December",
            r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b",
        ),
        "MONTHNUM" => "0[1-9]|1[012]",
        "DAY" => r"\b(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b",
        "YEAR" => r"\d{4}|\d{2}",
        "SECOND" => r"(?:[0-5]\d|60)(?:[,.:]\d+)?",
        "ISO8601_SECOND" => "%{SECOND}",
        "TIME" => "%{HOUR}:%{MINUTE}(?::%{SECOND})?",
        "TZ" => "[ACEMP][DES]T|UTC",
        "DATESTAMP_EVENTLOG" => "%{YEAR}%{MONTHNUM}%{MONTHDAY}%{HOUR}%{MINUTE}%{SECOND}",
        "LOGLEVEL" => concat!(
            "(?i:trace|debug|information|info|notice|warning|warn|error|err|critical|crit|alert|fatal|severe",
            "|emergency|emerg)",
        ),
        _ => return None,
    })
}

fn httpd(name: &str) -> Option<&'static str> {
    Some(match name {
        "HTTPD_COMMONLOG" => concat!(
            "%{IPORHOST:source.address} ",
            "(?:-|%{HTTPDUSER:apache.access.user.identity}) ",
            "(?:-|%{HTTPDUSER:user.name}) ",
            r"\[%{HTTPDATE:timestamp}\] ",
            r#""(?:%{WORD:http.request.method} %{NOTSPACE:url.original}(?: HTTP/%{NUMBER:http.version})?|%{DATA})" "#,
            "(?:-|%{INT:http.response.status_code:int}) ",
            "(?:-|%{INT:http.response.body.size:int})",
        ),
        "HTTPD_COMBINEDLOG" => {
            r#"%{HTTPD_COMMONLOG} "(?:-|%{DATA:http.request.referrer})" "(?:-|%{DATA:user_agent.original})""#
        }
        "HTTPD20_ERRORLOG" => concat!(
            r"\[%{HTTPDERROR_DATE:timestamp}\] \[%{LOGLEVEL:log.level}\]",
            r"(?: \[client %{IPORHOST:source.address}\])?",
            " %{GREEDYDATA:message}",
        ),
        "HTTPD24_ERRORLOG" => concat!(
            r"\[%{HTTPDERROR_DATE:timestamp}\] \[%{WORD:apache.error.module}?:%{LOGLEVEL:log.level}\]",
            r" \[pid %{POSINT:process.pid:int}(?::tid %{INT:process.thread.id:int})?\]",
            r"(?: \(%{POSINT:apache.error.proxy.error.code}\)?%{DATA:apache.error.proxy.error.message}:)?",
            r"(?: \[client %{IPORHOST:source.address}(?::%{POSINT:source.port:int})?\])?",
            "(?: %{DATA:error.code}:)?",
            " %{GREEDYDATA:message}",
        ),
        _ => return None,
    })
}

fn syslog(name: &str) -> Option<&'static str> {
    Some(match name {
        "SYSLOGPROG" => r"%{PROG}(?:\[\d+\])?",
        "SYSLOGFACILITY" => "<%{NONNEGINT}.%{NONNEGINT}>",
        "SYSLOGBASE" => {
            "%{SYSLOGTIMESTAMP:timestamp}(?: %{SYSLOGFACILITY})? %{SYSLOGHOST:host.name} \
             %{SYSLOGPROG}:"
        }
        "SYSLOGBASE2" => concat!(
            "(?:%{SYSLOGTIMESTAMP:timestamp}|%{TIMESTAMP_ISO8601:timestamp})",
            "(?: %{SYSLOGFACILITY})?",
            "(?: %{SYSLOGHOST:host.name})?",
            "(?: %{SYSLOGPROG}:)?",
        ),
        "CRONLOG" => {
            r"%{SYSLOGBASE} \(%{USER:user.name}\) %{CRON_ACTION:system.cron.action} \(%{DATA:message}\)"
        }
        "SYSLOG5424PRI" => "<%{NONNEGINT:log.syslog.priority:int}>",
        "SYSLOG5424BASE" => concat!(
            "%{SYSLOG5424PRI}%{NONNEGINT:system.syslog.version}",
            " +(?:-|%{TIMESTAMP_ISO8601:timestamp})",
            " +(?:-|%{IPORHOST:host.name})",
            " +(?:-|%{SYSLOG5424PRINTASCII:process.command})",
            " +(?:-|%{POSINT:process.pid:int})",
            " +(?:-|%{SYSLOG5424PRINTASCII:event.code})",
            " +(?:-|%{SYSLOG5424SD:system.syslog.structured_data})?",
        ),
        "SYSLOG5424LINE" => "%{SYSLOG5424BASE} +%{GREEDYDATA:message}",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::{FROM_CRATE, built_in};
    use crate::{Condition, Context};

    #[test]
    fn every_pattern_from_the_crate_compiles() {
        for name in FROM_CRATE {
            assert!(built_in(name).is_some(), "{name}");
            let text = format!(r#"ExtractGrokPatterns("", "%{{{name}}}") != nil"#);
            assert_eq!(
                Condition::compile(&text, Context::Log)
                    .err()
                    .map(|error| error.to_string()),
                None
            );
        }
    }
}

//! Turning dbatcher's `config.toml` into a Freshet configuration.

mod native_dsn;
mod section;

use freshet_config::import::{ImportError, Imported, literal, mapping};
use jiff::tz::TimeZone;
use serde_yaml::{Mapping, Value};

use self::section::{Lines, Place, Section};

const MAX_ID_CHARS: usize = 64;
const NO_LIMIT: &str = "connections were unlimited; the exporter's default limit now applies";

/// Translates the text of dbatcher's `config.toml`. `timezone` names the zone in which dbatcher
/// ran, if that is not this machine's.
pub fn import_config(toml: &str, timezone: Option<&str>) -> Result<Imported, ImportError> {
    let zone = timezone.map(TimeZone::get).transpose();
    let zone = zone.map_err(|error| ImportError::new(&format!("--timezone: {error}")))?;
    let lines = Lines::of(toml);
    let mut import = Import {
        zone,
        notes: Vec::new(),
    };
    let config = import.config(Section::parse(toml, &lines)?)?;
    Imported::new("dbatcher", &config, &import.notes, &[])
}

struct Import {
    zone: Option<TimeZone>,
    notes: Vec<String>,
}

impl Import {
    fn config(&mut self, mut root: Section<'_>) -> Result<Mapping, ImportError> {
        if let Some((_, place)) = root.text("pprof_http_bind")? {
            self.note(&place, "Go's profiler has no equivalent");
        }
        let error_log = self.error_log(&mut root)?;
        if error_log.is_none() {
            self.notes.push(
                "dbatcher kept no error log; failed rows now go to the receiver's default one"
                    .into(),
            );
        }

        let mut receivers = Components::default();
        for (name, mut section) in root.named_sections("receivers")? {
            let mut settings = receiver(&mut section)?;
            settings.extend(
                error_log
                    .clone()
                    .map(|log| ("error_log".into(), log.into())),
            );
            self.add(&mut receivers, "dbatcher", &name, settings, &section);
        }
        match receivers.0.len() {
            0 => {
                return Err(ImportError::new(
                    "it has no [receivers.NAME] table; is it dbatcher's config?",
                ));
            }
            1 => {}
            _ => self
                .notes
                .push("dbatcher's receivers shared their batches; each now makes its own".into()),
        }

        let mut exporters = Components::default();
        for (name, mut section) in root.named_sections("inserters")? {
            let (kind, settings) = self.inserter(&mut section)?;
            self.add(&mut exporters, kind, &name, settings, &section);
        }
        if exporters.0.is_empty() {
            self.notes.push(
                "there is no inserter, so rows are stored nowhere; `debug` counts them".into(),
            );
            exporters.0.insert("debug".into(), Mapping::new().into());
        }
        self.leave_out(&root);

        let pipeline = mapping([
            ("receivers", receivers.ids()),
            ("exporters", exporters.ids()),
        ]);
        let service = mapping([("pipelines", mapping([("rows", pipeline.into())]).into())]);
        Ok(mapping([
            ("receivers", receivers.0.into()),
            ("exporters", exporters.0.into()),
            ("service", service.into()),
        ]))
    }

    fn error_log(&mut self, root: &mut Section<'_>) -> Result<Option<Mapping>, ImportError> {
        let Some(mut section) = root.section("insert_error_logger")? else {
            return Ok(None);
        };
        let path = section.text("path")?;
        let pretty_print = section.flag("pretty_print")?;
        self.leave_out(&section);
        Ok(path.map(|(path, _)| {
            mapping([
                ("path", literal(&path)),
                ("pretty_print", pretty_print.into()),
            ])
        }))
    }

    fn inserter(
        &mut self,
        section: &mut Section<'_>,
    ) -> Result<(&'static str, Mapping), ImportError> {
        let (kind, place) = section.required_text("type")?;
        match kind.as_str() {
            "clickhouse" => Ok(("clickhouse", self.clickhouse(section)?)),
            "mysql" => Ok(("mysql", self.mysql(section)?)),
            "dummy" => Ok(("debug", Mapping::new())),
            _ => Err(place.error("expected \"clickhouse\", \"mysql\" or \"dummy\"")),
        }
    }

    fn clickhouse(&mut self, section: &mut Section<'_>) -> Result<Mapping, ImportError> {
        let (dsn, place) = section.required_text("dsn")?;
        let (mut settings, notes) = native_dsn::translate(&dsn).map_err(|why| place.error(why))?;
        self.notes.extend(notes.iter().map(|note| place.say(note)));
        // dbatcher creates nothing, so its account may lack the right to.
        settings.insert("create_schema".into(), false.into());
        settings.insert("timezone".into(), self.timezone(&section.place)?);
        match section.positive("insert_timeout_ms")? {
            Some((timeout, _)) => {
                settings.extend([("timeout".into(), format!("{timeout}ms").into())])
            }
            None => self.note(
                &section.place,
                "with no `insert_timeout_ms` every insert timed out; the default now applies",
            ),
        }
        let limit = self.max_connections(section)?;
        settings.extend(limit.map(|limit| {
            (
                "sending_queue".into(),
                mapping([("num_consumers", limit)]).into(),
            )
        }));
        Ok(settings)
    }

    /// There is no `timezone` here: dbatcher left date text to the server, and so does the exporter
    /// without one.
    fn mysql(&mut self, section: &mut Section<'_>) -> Result<Mapping, ImportError> {
        let mut settings = mapping([("dsn", literal(&section.required_text("dsn")?.0))]);
        settings.extend(
            self.max_connections(section)?
                .map(|limit| ("max_connections".into(), limit)),
        );
        if let Some((timeout, place)) = section.positive("insert_timeout_ms")? {
            self.note(
                &place,
                "dbatcher never applied this to MySQL; it now takes effect",
            );
            settings.insert("timeout".into(), format!("{timeout}ms").into());
        }
        Ok(settings)
    }

    fn max_connections(&mut self, section: &mut Section<'_>) -> Result<Option<Value>, ImportError> {
        let limit = section.positive("max_connections")?;
        if limit.is_none() {
            self.note(&section.place, NO_LIMIT);
        }
        Ok(limit.map(|(limit, _)| limit.into()))
    }

    fn timezone(&mut self, place: &Place) -> Result<Value, ImportError> {
        let zone = self.zone.clone().unwrap_or_else(TimeZone::system);
        let unnamed =
            "this machine's time zone has no name; give dbatcher's, as in --timezone Europe/Berlin";
        let name = zone.iana_name().ok_or_else(|| ImportError::new(unnamed))?;
        if self.zone.is_none() {
            let advice = "if dbatcher ran in another, import again with --timezone";
            self.note(
                place,
                &format!("dates are read in {name}, this machine's zone; {advice}"),
            );
        }
        Ok(name.into())
    }

    fn add(
        &mut self,
        to: &mut Components,
        kind: &str,
        name: &str,
        settings: Mapping,
        from: &Section<'_>,
    ) {
        let id = to.free_id(kind, name);
        if id != format!("{kind}/{name}") {
            self.note(
                &from.place,
                &format!("the name cannot be an id, so it became {id}"),
            );
        }
        to.0.insert(id.into(), settings.into());
        self.leave_out(from);
    }

    fn leave_out(&mut self, section: &Section<'_>) {
        self.notes.extend(
            section
                .rest()
                .map(|place| place.say("dbatcher ignored this key, so it is left out")),
        );
    }

    fn note(&mut self, place: &Place, what: &str) {
        self.notes.push(place.say(what));
    }
}

fn receiver(section: &mut Section<'_>) -> Result<Mapping, ImportError> {
    let (kind, place) = section.required_text("type")?;
    if kind != "http" {
        return Err(place.error("expected \"http\""));
    }
    let (bind, place) = section.required_text("bind")?;
    let address = bind
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok());
    let (host, port) = address.ok_or_else(|| place.error("expected HOST:PORT or :PORT"))?;
    // Without a host, dbatcher listens on every IPv4 address.
    let host = if host.is_empty() { "0.0.0.0" } else { host };
    Ok(mapping([("endpoint", literal(&format!("{host}:{port}")))]))
}

/// Settings by component id.
#[derive(Default)]
struct Components(Mapping);

impl Components {
    fn free_id(&self, kind: &str, name: &str) -> String {
        let plain = |c: char| {
            if c.is_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        let mut id = format!(
            "{kind}/{}",
            String::from_iter(name.chars().take(MAX_ID_CHARS).map(plain))
        );
        while id.ends_with('/') || self.0.contains_key(&id) {
            id += &format!("_{}", self.0.len() + 1);
        }
        id
    }

    fn ids(&self) -> Value {
        self.0.keys().cloned().collect()
    }
}

//! `adjustLevelUDF`.

use freshet_window::groups::Limits;
use freshet_window::threshold::{Levels, Threshold};

use crate::{Udf, ValueType};

pub fn udf() -> Udf {
    Udf::stream("adjustLevelUDF", |options| {
        let (watched, result): (String, String) =
            (options.required("watch")?, options.required("as")?);
        let mut levels = Levels::new(
            options.required("defaultLevel")?,
            options.required("increaseScaleFactor")?,
            options.required("increaseAfter")?,
        );
        levels.decrease_after = options
            .get("decreaseAfter")?
            .unwrap_or(levels.decrease_after);
        for (name, setting) in [
            ("decreaseTriggerFactor", &mut levels.decrease_trigger_factor),
            ("decreaseScaleFactor", &mut levels.decrease_scale_factor),
            ("minLevel", &mut levels.min_level),
            ("maxLevel", &mut levels.max_level),
        ] {
            *setting = options.get(name)?.unwrap_or(*setting);
        }
        Threshold::new(&watched, &result, levels, Limits::default())
    })
    .option("watch", &[ValueType::String])
    .option("as", &[ValueType::String])
    .option("defaultLevel", &[ValueType::Double])
    .option("increaseScaleFactor", &[ValueType::Double])
    .option("increaseAfter", &[ValueType::Duration])
    .option("decreaseTriggerFactor", &[ValueType::Double])
    .option("decreaseScaleFactor", &[ValueType::Double])
    .option("decreaseAfter", &[ValueType::Duration])
    .option("minLevel", &[ValueType::Double])
    .option("maxLevel", &[ValueType::Double])
}

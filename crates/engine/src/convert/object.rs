//! The calls that convert one object.

use serde_json::Value;

use super::attempts::{NOT_AN_OBJECT, Request, Use};
use super::{ConvertError, ConvertErrorKind};
use crate::budget::Allowance;
use crate::document::{RawJson, parse_value};
use crate::error::ValueError;
use crate::plan::{Log, Outcome, Plan, Trace, version_of};

impl Plan {
    /// Converts one object's JSON text, and appends the result to `out`, which is unchanged on an error.
    pub fn convert(
        &self,
        object: &str,
        desired_api_version: &str,
        out: &mut Vec<u8>,
    ) -> Result<Outcome<'_>, ConvertError> {
        let object: RawJson<&str> = serde_json::from_str(object).map_err(|error| {
            ConvertError::new(
                RawJson::NULL,
                version_of(desired_api_version),
                ConvertErrorKind::NotAnObject,
                ValueError::new(NOT_AN_OBJECT).showing(error).into(),
            )
        })?;
        self.convert_raw(object, desired_api_version, out)
    }

    /// [`Self::convert`] for text that is known to be JSON, which is not checked a second time.
    pub fn convert_raw<'a>(
        &self,
        object: impl Into<RawJson<&'a str>>,
        desired_api_version: &str,
        out: &mut Vec<u8>,
    ) -> Result<Outcome<'_>, ConvertError> {
        self.convert_text(Request { text: object.into(), desired_api_version, usage: Use::Conversion }, out, None)
    }

    /// [`Self::convert_raw`] for a conversion webhook. It also recognises the objects that server-side apply sends, and
    /// gives them what the apiserver needs to work out which fields are still applied.
    pub fn convert_for_apiserver<'a>(
        &self,
        object: impl Into<RawJson<&'a str>>,
        desired_api_version: &str,
        out: &mut Vec<u8>,
    ) -> Result<Outcome<'_>, ConvertError> {
        self.convert_text(Request { text: object.into(), desired_api_version, usage: Use::Apiserver }, out, None)
    }

    /// [`Self::convert_for_apiserver`] if it can be done within an allowance below [`Allowance::OBJECT`], and otherwise
    /// `None`. The work is taken off the allowance. A server can so try cheaply before it sets a conversion apart.
    pub fn convert_within<'a>(
        &self,
        object: impl Into<RawJson<&'a str>>,
        desired_api_version: &str,
        out: &mut Vec<u8>,
        allowance: &mut Allowance,
    ) -> Option<Result<Outcome<'_>, ConvertError>> {
        self.try_text(Request { text: object.into(), desired_api_version, usage: Use::Apiserver }, out, allowance)
    }

    /// The object at its own version, with all that it keeps restored and hidden anew under these rules. A value that
    /// the version has gained a field for moves there.
    pub fn refresh(&self, object: &Value) -> Result<Value, ConvertError> {
        Ok(self.convert_parsed(object, object["apiVersion"].as_str().unwrap_or_default(), Use::Refresh, None)?.0)
    }

    /// [`Self::convert`] for a parsed object.
    pub fn convert_value(&self, object: &Value, desired_api_version: &str) -> Result<Value, ConvertError> {
        Ok(self.convert_parsed(object, desired_api_version, Use::Conversion, None)?.0)
    }

    /// [`Self::convert_value`], and which rules had a part in it.
    pub fn trace(&self, object: &Value, desired_api_version: &str) -> Result<Trace, ConvertError> {
        let mut log = Log::default();
        let (object, outcome) = self.convert_parsed(object, desired_api_version, Use::Conversion, Some(&mut log))?;
        let (Log { acted, faults, succeeded, unclaimed }, Outcome { unconvertible, dropped, .. }) = (log, outcome);
        Ok(Trace { object, acted, unconvertible, faults, succeeded, unclaimed, dropped })
    }

    fn convert_parsed(
        &self,
        object: &Value,
        desired_api_version: &str,
        usage: Use,
        log: Option<&mut Log>,
    ) -> Result<(Value, Outcome<'_>), ConvertError> {
        let (text, mut out) = (RawJson::of_value(object), Vec::new());
        let outcome =
            self.convert_text(Request { text: text.borrowed(), desired_api_version, usage }, &mut out, log)?;
        let object = parse_value(&String::from_utf8_lossy(&out)).map_err(|_| {
            let error = ValueError::new("the result is nested over 128 levels deep");
            ConvertError::new(
                text.borrowed(),
                version_of(desired_api_version),
                ConvertErrorKind::TooLarge,
                error.into(),
            )
        })?;
        Ok((object, outcome))
    }
}

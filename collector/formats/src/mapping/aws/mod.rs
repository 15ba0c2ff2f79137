//! The logs of AWS's services, under the attribute names of the Collector's encoding extensions.

pub(super) mod cloudtrail;
pub(super) mod cloudwatch;
pub(crate) mod elb;
mod fields;
pub(super) mod metric_stream;
pub(crate) mod s3_access;
pub(crate) mod vpc_flow;
pub(super) mod waf;

use crate::Format;

/// The value of the scope's `encoding.format`.
pub(super) fn scope_format(format: Format) -> Option<&'static str> {
    Some(match format {
        Format::CloudTrail => "aws.cloudtrail",
        Format::CloudWatch => "aws.cloudwatch",
        Format::Elb => "aws.elbaccess",
        Format::S3Access => "aws.s3access",
        Format::VpcFlow => "aws.vpcflow",
        Format::Waf => "aws.waf",
        _ => return None,
    })
}

/// Whether a load balancer wrote the line only to see that it may write.
pub(crate) fn is_probe(line: &str) -> bool {
    line.starts_with("Enable AccessLog for ELB") || line.starts_with("Enable ConnectionLog for ELB")
}

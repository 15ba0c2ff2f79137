//! VPC and Transit Gateway flow logs, whose first line names their columns.

use super::fields::Meaning::{self, LowerCase, Number, Other, Resource, Text, Time};
use super::fields::{self, ABSENT};
use crate::record::{Digits, Logs, Record};

/// The columns of a log that has no header.
const DEFAULT_HEADER: &str = "version account-id interface-id srcaddr dstaddr srcport dstport \
    protocol packets bytes start end action log-status";
/// The addresses of the interface and of the packet, for the source and for the destination.
const ADDRESSES: [&str; 4] = ["srcaddr", "pkt-srcaddr", "dstaddr", "pkt-dstaddr"];

const KNOWN: [(&str, Meaning); 52] = [
    ("version", Number("aws.vpc.flow.log.version")),
    ("account-id", Resource("cloud.account.id")),
    ("region", Resource("cloud.region")),
    ("interface-id", Text("network.interface.name")),
    ("srcport", Number("source.port")),
    ("dstport", Number("destination.port")),
    ("protocol", Other(protocol)),
    ("packets", Number("aws.vpc.flow.packets")),
    (
        "packets-lost-no-route",
        Number("aws.vpc.flow.packets_lost_no_route"),
    ),
    (
        "packets-lost-blackhole",
        Number("aws.vpc.flow.packets_lost_blackhole"),
    ),
    (
        "packets-lost-mtu-exceeded",
        Number("aws.vpc.flow.packets_lost_mtu_exceeded"),
    ),
    (
        "packets-lost-ttl-expired",
        Number("aws.vpc.flow.packets_lost_ttl_expired"),
    ),
    ("bytes", Number("aws.vpc.flow.bytes")),
    ("start", Number("aws.vpc.flow.start")),
    ("end", Time),
    ("action", Text("aws.vpc.flow.action")),
    ("log-status", Text("aws.vpc.flow.status")),
    ("vpc-id", Text("aws.vpc.id")),
    ("subnet-id", Text("aws.vpc.subnet.id")),
    ("instance-id", Text("host.id")),
    ("tcp-flags", Text("network.tcp.flags")),
    ("type", LowerCase("network.type")),
    ("az-id", Text("aws.az.id")),
    ("sublocation-type", Text("aws.sublocation.type")),
    ("sublocation-id", Text("aws.sublocation.id")),
    ("pkt-src-aws-service", Text("aws.vpc.flow.source.service")),
    (
        "pkt-dst-aws-service",
        Text("aws.vpc.flow.destination.service"),
    ),
    ("flow-direction", Other(direction)),
    ("traffic-path", Text("aws.vpc.flow.traffic_path")),
    ("ecs-cluster-arn", Text("aws.ecs.cluster.arn")),
    ("ecs-cluster-name", Text("aws.ecs.cluster.name")),
    (
        "ecs-container-instance-arn",
        Text("aws.ecs.container.instance.arn"),
    ),
    (
        "ecs-container-instance-id",
        Text("aws.ecs.container.instance.id"),
    ),
    ("ecs-container-id", Text("aws.ecs.container.id")),
    (
        "ecs-second-container-id",
        Text("aws.ecs.second.container.id"),
    ),
    ("ecs-service-name", Text("aws.ecs.service.name")),
    (
        "ecs-task-definition-arn",
        Text("aws.ecs.task.definition.arn"),
    ),
    ("ecs-task-arn", Text("aws.ecs.task.arn")),
    ("ecs-task-id", Text("aws.ecs.task.id")),
    ("reject-reason", Text("aws.vpc.flow.reject_reason")),
    ("tgw-id", Text("aws.tgw.id")),
    ("transit-gateway-id", Text("aws.tgw.id")),
    ("tgw-attachment-id", Text("aws.tgw.attachment.id")),
    ("tgw-pair-attachment-id", Text("aws.tgw.attachment.pair.id")),
    ("tgw-src-vpc-id", Text("aws.tgw.source.vpc.id")),
    ("tgw-dst-vpc-id", Text("aws.tgw.destination.vpc.id")),
    ("tgw-src-subnet-id", Text("aws.tgw.source.vpc.subnet.id")),
    (
        "tgw-dst-subnet-id",
        Text("aws.tgw.destination.vpc.subnet.id"),
    ),
    ("tgw-src-eni", Text("aws.tgw.source.eni.id")),
    ("tgw-dst-eni", Text("aws.tgw.destination.eni.id")),
    ("tgw-src-az-id", Text("aws.tgw.source.az.id")),
    ("tgw-dst-az-id", Text("aws.tgw.destination.az.id")),
];

/// IANA's numbers and names, for the protocols that a VPC carries.
const PROTOCOLS: [(&str, &str); 14] = [
    ("0", "hopopt"),
    ("1", "icmp"),
    ("2", "igmp"),
    ("4", "ipv4"),
    ("6", "tcp"),
    ("17", "udp"),
    ("41", "ipv6"),
    ("47", "gre"),
    ("50", "esp"),
    ("51", "ah"),
    ("58", "ipv6-icmp"),
    ("89", "ospf"),
    ("112", "vrrp"),
    ("132", "sctp"),
];

pub(crate) struct Column(Kind);

enum Kind {
    Known(Meaning),
    /// Its place in [`ADDRESSES`].
    Address(usize),
    /// The name of its attribute.
    Unknown(String),
}

fn kind_of(name: &str) -> Kind {
    if let Some((_, meaning)) = KNOWN.iter().find(|(known, _)| *known == name) {
        return Kind::Known(*meaning);
    }
    match ADDRESSES.iter().position(|known| *known == name) {
        Some(place) => Kind::Address(place),
        None => Kind::Unknown(format!("aws.vpc.flow.{}", name.replace('-', "_"))),
    }
}

pub(crate) fn is_header(line: &str) -> bool {
    let is_name = |byte: u8| byte.is_ascii_lowercase() || byte == b'-' || byte == b' ';
    if !line.trim_end().bytes().all(is_name) {
        return false;
    }
    let names = line.split_whitespace();
    let known = names
        .clone()
        .filter(|name| !matches!(kind_of(name), Kind::Unknown(_)))
        .count();
    known >= 3 && 2 * known > names.count()
}

pub(crate) fn columns(first_line: &str) -> Vec<Column> {
    let header = if is_header(first_line) {
        first_line
    } else {
        DEFAULT_HEADER
    };
    header
        .split_whitespace()
        .map(|name| Column(kind_of(name)))
        .collect()
}

pub(crate) fn read(line: &str, columns: &[Column], logs: &mut Logs) -> Option<()> {
    if is_header(line) {
        return Some(());
    }
    let record = &mut logs.record;
    record.resource.add("cloud.provider", "aws");
    let mut addresses = [ABSENT; ADDRESSES.len()];
    let mut fields = line.split_ascii_whitespace();
    for Column(kind) in columns {
        match (kind, fields.next()?) {
            (_, ABSENT) => {}
            (Kind::Known(meaning), field) => fields::put(*meaning, field, record)?,
            (Kind::Address(place), field) => addresses[*place] = field,
            (Kind::Unknown(name), field) => record.attributes.add(name, field),
        }
    }
    fields.next().is_none().then_some(())?;
    add_addresses(addresses, record);
    logs.push();
    Some(())
}

/// The packet's own address wins. That of an interface on its way is kept beside it.
fn add_addresses(
    [source, packet_source, destination, packet_destination]: [&str; 4],
    record: &mut Record,
) {
    let mut names_for_interface = ["network.local.address", "network.peer.address"].into_iter();
    for (name, interface, packet) in [
        ("source.address", source, packet_source),
        ("destination.address", destination, packet_destination),
    ] {
        let address = if packet == ABSENT { interface } else { packet };
        if address != ABSENT {
            record.attributes.add(name, address);
        }
        if interface != address && interface != ABSENT {
            record
                .attributes
                .add(names_for_interface.next().unwrap_or_default(), interface);
        }
    }
}

fn protocol(number: &str, record: &mut Record) {
    match PROTOCOLS.iter().find(|(known, _)| *known == number) {
        Some((_, name)) => record.attributes.add("network.protocol.name", *name),
        None => record
            .attributes
            .add("aws.vpc.flow.protocol", Digits(number)),
    }
}

fn direction(direction: &str, record: &mut Record) {
    let direction = match direction {
        "ingress" => "receive",
        "egress" => "transmit",
        other => other,
    };
    record.attributes.add("network.io.direction", direction);
}

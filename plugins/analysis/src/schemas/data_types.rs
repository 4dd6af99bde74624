//! Whether one type of column or field holds all that another does. Names are those of SQL, Prisma
//! and Zod.

use std::collections::BTreeSet;

const UNLIMITED: u64 = u64::MAX;

#[derive(PartialEq)]
enum Kind {
    Boolean,
    Integer {
        bytes: u64,
        is_unsigned: bool,
    },
    /// Digits before and after the point.
    Decimal(u64, u64),
    Float {
        bytes: u64,
    },
    Text(u64),
    Binary(u64),
    Date,
    Moment {
        fraction: Option<u64>,
    },
    Json,
    Choice(BTreeSet<String>),
    List(Box<Kind>),
    Other(String),
}

pub fn holds(new: &str, old: &str) -> bool {
    Kind::of(new).holds(&Kind::of(old))
}

/// Whether a change to this type is safe from all that it is likely to replace.
pub fn is_widest(name: &str) -> bool {
    matches!(
        Kind::of(name),
        Kind::Text(UNLIMITED) | Kind::Integer { bytes: 8, .. } | Kind::Decimal(UNLIMITED, _)
    )
}

impl Kind {
    fn of(spelling: &str) -> Self {
        let (head, rest) = spelling.split_once('(').unwrap_or((spelling, ""));
        let (arguments, tail) = rest.rsplit_once(')').unwrap_or_default();
        let arguments = arguments
            .split(',')
            .map(|it| it.trim().trim_matches(['\'', '"']));
        let name = format!("{head} {tail}")
            .to_lowercase()
            .replace(['"', '`'], "");
        let number = |at| {
            arguments
                .clone()
                .nth(at)
                .and_then(|it| it.parse::<u64>().ok())
        };
        let is_unsigned = name.contains("unsigned");
        let (integer, length) = (
            |bytes| Self::Integer { bytes, is_unsigned },
            number(0).unwrap_or(UNLIMITED),
        );
        let kind = match name
            .trim_start_matches("unsigned")
            .split([' ', '['])
            .next()
            .unwrap_or_default()
        {
            "bool" | "boolean" => Self::Boolean,
            "tinyint" if length == 1 => Self::Boolean,
            "tinyint" => integer(1),
            "smallint" | "int2" | "smallserial" => integer(2),
            "mediumint" => integer(3),
            "int" | "integer" | "int4" | "serial" => integer(4),
            "bigint" | "int8" | "bigserial" => integer(8),
            "decimal" | "numeric" | "dec" => match (number(0), number(1).unwrap_or(0)) {
                (Some(digits), scale) => Self::Decimal(digits.saturating_sub(scale), scale),
                (None, _) => Self::Decimal(UNLIMITED, UNLIMITED),
            },
            "real" | "float4" => Self::Float { bytes: 4 },
            "float" | "float8" | "double" | "doubleprecision" | "number" => {
                Self::Float { bytes: 8 }
            }
            "varchar" | "nvarchar" | "varchar2" | "char" | "nchar" | "character" | "string" => {
                Self::Text(length)
            }
            "tinytext" => Self::Text(255),
            "mediumtext" | "text" | "longtext" | "ntext" | "citext" | "clob" => {
                Self::Text(UNLIMITED)
            }
            "binary" | "varbinary" => Self::Binary(length),
            "bytea" | "bytes" | "blob" | "mediumblob" | "longblob" => Self::Binary(UNLIMITED),
            "date" => Self::Date,
            "timestamp" | "timestamptz" | "datetime" | "datetime2" => Self::Moment {
                fraction: number(0),
            },
            "json" | "jsonb" => Self::Json,
            "enum" | "mysqlenum" => Self::Choice(arguments.map(String::from).collect()),
            // Without its schema, and with its arguments.
            _ => {
                let name = name
                    .rsplit('.')
                    .next()
                    .unwrap_or_default()
                    .replace("[]", "");
                Self::Other(name.trim().to_owned() + &Vec::from_iter(arguments).join(","))
            }
        };
        if spelling.ends_with("[]") {
            Self::List(kind.into())
        } else {
            kind
        }
    }

    fn holds(&self, old: &Self) -> bool {
        use Kind::*;
        match (self, old) {
            (
                Integer { bytes, is_unsigned },
                Integer {
                    bytes: had,
                    is_unsigned: was_unsigned,
                },
            ) => {
                if is_unsigned == was_unsigned {
                    bytes >= had
                } else {
                    *was_unsigned && bytes > had
                }
            }
            (Integer { .. }, Boolean) | (Moment { .. }, Date) => true,
            (Decimal(whole, _), Integer { bytes, .. }) => {
                *whole >= (bytes * 12).div_ceil(5).min(19)
            }
            (Decimal(UNLIMITED, _), Float { .. }) => true,
            (Decimal(whole, scale), Decimal(had, had_scale)) => whole >= had && scale >= had_scale,
            (Float { bytes }, Integer { bytes: had, .. }) => bytes > had,
            (Float { bytes }, Float { bytes: had }) => bytes >= had,
            (Text(length), Text(had)) | (Binary(length), Binary(had)) => length >= had,
            (Text(length), Choice(values)) => values.iter().all(|it| it.len() as u64 <= *length),
            (Text(length), Other(name)) => *length >= if name == "uuid" { 36 } else { 255 },
            (Moment { fraction }, Moment { fraction: had }) => {
                fraction.zip(*had).is_none_or(|(new, old)| new >= old)
            }
            (Choice(values), Choice(had)) => values.is_superset(had),
            (List(item), List(had)) => item.holds(had),
            _ => self == old,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::holds;

    #[test]
    fn a_wider_type_holds_a_narrower_one_and_not_the_reverse() {
        for (wide, narrow) in [
            ("BIGINT", "INT UNSIGNED"),
            ("Int", "SmallInt"),
            ("CHARACTER VARYING(80)", "VarChar(20)"),
            ("TEXT[]", "varchar(9)[]"),
            ("NUMERIC(12,4)", "DECIMAL(10, 2)"),
            ("DOUBLE PRECISION", "integer"),
            ("TIMESTAMP(6) WITH TIME ZONE", "TIMESTAMP(3)"),
            ("ENUM('a', 'b')", "ENUM('b')"),
            ("String", "Uuid"),
        ] {
            assert!(
                holds(wide, narrow) && !holds(narrow, wide),
                "{wide} and {narrow}"
            );
        }
        assert!(holds("\"public\".\"Role\"", "role") && holds("JSONB", "json"));
    }
}

//! Packages that are worth imitating, and the established ones whose names happen to be close to
//! theirs.

use wstack_toolchain::lockfile::Ecosystem;

use super::installs::Package;

const NPM: &str = "react preact react-dom lodash express axios chalk commander typescript eslint tslint prettier webpack \
    vitest dotenv moment mongoose nodemon jquery request cross-env tailwindcss socket.io bcrypt jsonwebtoken \
    puppeteer playwright electron esbuild rollup redux colors color debug uuid next nuxt vite jest mysql mysql2 mssql";
const PYTHON: &str = "requests numpy pandas django flask fastapi pytest urllib3 setuptools scipy matplotlib pillow boto3 boto \
    pyyaml cryptography sqlalchemy pydantic colorama beautifulsoup4 python-dateutil python-dotenv tensorflow torch \
    scikit-learn selenium httpx aiohttp jinja2 psycopg psycopg2 scapy grequests";
const CARGO: &str = "serde serde-json serde-json5 tokio anyhow thiserror reqwest regex tracing chrono rayon itertools hyper \
    futures tempfile rust-decimal lazy-static once-cell base64 env-logger";
const GO: &str = "github.com/sirupsen/logrus github.com/spf13/cobra github.com/spf13/viper github.com/gin-gonic/gin \
    github.com/stretchr/testify github.com/gorilla/mux github.com/google/uuid github.com/boltdb/bolt";

/// The popular package that this name is one slip away from. Short names are all close to each
/// other.
pub fn lookalike(package: &Package) -> Option<&'static str> {
    let mut known = match package.ecosystem {
        Ecosystem::Npm => NPM,
        Ecosystem::Python => PYTHON,
        Ecosystem::Cargo => CARGO,
        Ecosystem::Go => GO,
    }
    .split(' ');
    if known.clone().any(|name| name == package.name) {
        return None;
    }
    known.find(|name| {
        name.len() >= 5
            && name.len().abs_diff(package.name.len()) <= 1
            && strsim::osa_distance(name, &package.name) == 1
    })
}

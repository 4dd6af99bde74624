//! The kinds of credential that are known by their shape.

/// How one kind looks.
pub struct Kind {
    pub name: &'static str,
    /// Every match holds one of these. The pattern is compiled when a text first does, which for
    /// most is never.
    pub clues: &'static [&'static str],
    /// For bytes, without Unicode. Its first group, if it has one, is the secret. A `\b` at its
    /// start also matches after an escape or a colour code.
    pub pattern: &'static str,
}

const fn kind(name: &'static str, clues: &'static [&'static str], pattern: &'static str) -> Kind {
    Kind {
        name,
        clues,
        pattern,
    }
}

/// No match of [`TOKENS`] lies in a shorter word.
pub const SHORTEST_TOKEN: usize = 15;

/// The kinds that are one word. Of two that match at the same place, the earlier one gives the
/// name.
#[rustfmt::skip]
pub const TOKENS: &[Kind] = &[
    // Models
    kind("anthropic_key", &["sk-ant-"], r"sk-ant-[a-z]+\d+-[\w-]{20,}"),
    kind("openrouter_key", &["sk-or-v1-"], r"sk-or-v1-[[:alnum:]]{32,}"),
    kind("openai_key", &["sk-"], r"\bsk-[\w-]{20,}"),
    kind("xai_key", &["xai-"], r"\bxai-[[:alnum:]_]{40,}"),
    kind("groq_key", &["gsk_"], r"gsk_[[:alnum:]]{40,}"),
    kind("huggingface_token", &["hf_", "api_org_"], r"\b(?:hf|api_org)_[[:alnum:]]{34,}"),
    kind("replicate_token", &["r8_"], r"\br8_[[:alnum:]]{37,}"),
    kind("perplexity_key", &["pplx-"], r"pplx-[[:alnum:]]{40,}"),
    kind("nvidia_key", &["nvapi-"], r"\bnvapi-[\w-]{40,}"),
    kind("langsmith_key", &["lsv2_"], r"\blsv2_[a-z]{2}_[[:xdigit:]]{32}\w*"),
    kind("pinecone_key", &["pcsk_"], r"\bpcsk_\w{50,}"),
    kind("tavily_key", &["tvly-"], r"\btvly-(?:[a-z]{3,4}-)?[[:alnum:]]{32,}"),
    // Code hosts and package registries
    kind("github_pat", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], r"gh[pousr]_[[:alnum:]]{36,}"),
    kind("github_pat_v2", &["github_pat_"], r"github_pat_\w{50,}"),
    kind("gitlab_token", &["glpat-"], r"glpat-[\w-]{20,}(?:(?:\.\w\w)?\.[a-z0-9]{9}\b)?"),
    kind(
        "gitlab_token",
        &["glcbt-", "gldt-", "glffct-", "glft-", "glimt-", "glagent-", "gloas-", "glptt-", "glrt-", "glsoat-", "GR1348941"],
        r"\b(?:gl(?:cbt|dt|ffct|ft|imt|agent|oas|ptt|rt|soat)-|GR1348941)[\w-]{20,}(?:(?:\.\w\w)?\.[a-z0-9]{9}\b)?",
    ),
    kind("atlassian_token", &["ATATT3", "ATCTT3", "ATBB"], r"\b(?:AT[AC]TT3[\w=-]{100,}|ATBB[[:alnum:]]{32}\b)"),
    kind("sourcegraph_token", &["sgp_"], r"\bsgp_(?:\w{5,16}_)?[[:xdigit:]]{40,}"),
    kind("npm_token", &["npm_"], r"\bnpm_[[:alnum:]]{36,}"),
    kind("pypi_token", &["pypi-AgE"], r"pypi-AgE[\w-]{50,}"),
    kind("rubygems_key", &["rubygems_"], r"\brubygems_[[:xdigit:]]{48,}"),
    kind("nuget_key", &["oy2"], r"\boy2[a-z0-9]{43}\b"),
    kind("clojars_token", &["CLOJARS_"], r"CLOJARS_[[:alnum:]]{60,}"),
    kind("docker_token", &["dckr_"], r"dckr_[po]at_[\w-]{24,}"),
    kind("artifactory_key", &["AKCp", "cmVmd"], r"\b(?:AKCp[[:alnum:]]{69}|cmVmd[[:alnum:]]{59})\b"),
    kind("sonar_token", &["squ_", "sqp_", "sqa_"], r"\bsq[upa]_[[:alnum:]]{40}\b"),
    kind("circleci_token", &["CCIPAT_", "CCIPRJ_"], r"CCIP(?:AT|RJ)_\w{50,}"),
    kind("buildkite_token", &["bkua_"], r"\bbkua_[[:alnum:]]{40,}"),
    // Clouds
    kind("aws_access_key", &["AKIA"], r"AKIA[A-Z0-9]{16}\b"),
    kind("aws_access_key", &["ASIA", "ABIA", "ACCA"], r"\bA(?:SI|BI|CC)A[A-Z0-9]{16}\b"),
    kind("aws_bedrock_key", &["ABSK", "bedrock-api-key-"], r"\b(?:ABSK[[:alnum:]+/]{109,269}=*(?:$|\\)|bedrock-api-key-[[:alnum:]+/]{28,}=*)"),
    kind("gcp_key", &["AIza"], r"AIza[\w-]{35,}"),
    kind("google_client_secret", &["GOCSPX-"], r"GOCSPX-[\w-]{24,}"),
    kind("google_oauth_token", &["ya29.", "1//0"], r"\b(?:ya29\.(?:\w\.)?|1//0)[\w-]{40,}"),
    kind("azure_client_secret", &["Q~"], r"[\w~.-]{3}\dQ~[\w~.-]{31,}"),
    kind("azure_key", &["JQQJ99"], r"[[:alnum:]+/]{52}JQQJ99[[:alnum:]+/]{18,}=*"),
    kind("azure_key", &["AccountKey=", "SharedAccessKey="], r"(?:Account|SharedAccess)Key=([[:alnum:]+/]{40,}=*)"),
    kind("azure_signature", &["sig="], r"(?:^|[?&])sig=([[:alnum:]%+/]{43,}=?)"),
    kind("alibaba_key", &["LTAI"], r"\bLTAI[[:alnum:]]{20}\b"),
    kind("digitalocean_token", &["dop_v1_", "doo_v1_", "dor_v1_"], r"do[por]_v1_[[:xdigit:]]{64,}"),
    kind("cloudflare_key", &["v1.0-"], r"\bv1\.0-[[:xdigit:]]{24}-[[:xdigit:]]{100,}"),
    kind("fly_token", &["fo1_", "fm1a_", "fm1r_", "fm2_"], r"\b(?:fo1_[\w-]{43,}|fm(?:1[ar]|2)_[[:alnum:]+/]{100,}=*)"),
    kind("heroku_key", &["HRKU-"], r"HRKU-[\w-]{36,}"),
    kind("netlify_token", &["nfp_"], r"\bnfp_[[:alnum:]]{36,}"),
    kind("scalingo_token", &["tk-us-"], r"\btk-us-[\w-]{48,}"),
    kind("openshift_token", &["sha256~"], r"\bsha256~[\w-]{43,}"),
    kind("tailscale_key", &["tskey-"], r"\btskey-[a-z]+-[\w-]{20,}"),
    kind("terraform_token", &[".atlasv1."], r"[[:alnum:]]{14}\.atlasv1\.[\w=-]{60,}"),
    kind("pulumi_token", &["pul-"], r"\bpul-[[:xdigit:]]{40,}"),
    kind("octopus_key", &["API-"], r"\bAPI-[A-Z0-9]{26,34}\b"),
    kind("harness_key", &["pat.", "sat."], r"\b[ps]at\.[\w-]{22}\.[[:alnum:]]{24}\.[[:alnum:]]{20,}"),
    kind("infracost_key", &["ico-"], r"\bico-[[:alnum:]]{32}\b"),
    // Stores of secrets
    kind("vault_token", &["hvs.", "hvb.", "hvr."], r"\bhv[sbr]\.[\w-]{24,}"),
    kind("doppler_token", &["dp."], r"\bdp\.(?:pt|st|ct|sa|scim|audit)\.(?:[\w-]{2,35}\.)?[[:alnum:]]{40,}"),
    kind("onepassword_token", &["ops_eyJ"], r"ops_eyJ[\w+/-]{100,}=*"),
    kind("onepassword_key", &["A3-"], r"\bA3-[A-Z0-9]{6}-[A-Z0-9]{6}-?[A-Z0-9]{5}(?:-[A-Z0-9]{5}){3}\b"),
    kind("age_key", &["AGE-SECRET-KEY-1"], r"AGE-SECRET-KEY-1[A-Z0-9]{58}"),
    // Data
    kind("databricks_token", &["dapi"], r"\bdapi[[:xdigit:]]{32}(?:-\d)?\b"),
    kind("planetscale_token", &["pscale_"], r"pscale_(?:tkn|oauth|pw)_[\w=.-]{32,}"),
    kind("supabase_key", &["sbp_", "sb_secret_"], r"\b(?:sbp_[[:alnum:]]{40,}|sb_secret_[\w-]{24,})"),
    kind("airtable_token", &["pat"], r"\bpat[[:alnum:]]{14}\.[[:xdigit:]]{64}\b"),
    kind("prefect_key", &["pnu_", "pnb_"], r"\bpn[ub]_[[:alnum:]]{36,}"),
    kind("maxmind_key", &["_mmk"], r"\b[[:alnum:]]{6}_[[:alnum:]]{29}_mmk"),
    kind("mapbox_token", &["sk.eyJ"], r"\bsk\.eyJ[\w-]{30,}\.[\w-]{20,}"),
    // Payments
    kind("stripe_key", &["k_live_", "k_test_", "k_prod_"], r"[sr]k_(?:live|test|prod)_[[:alnum:]]{16,}"),
    kind("stripe_webhook_secret", &["whsec_"], r"whsec_[[:alnum:]+/]{24,}=*"),
    kind("square_token", &["sq0atp-", "sq0csp-"], r"sq0(?:atp|csp)-[\w-]{22,}"),
    kind("square_token", &["EAAA"], r"(?:^|[=:])(EAAA[\w-]{60})$"),
    kind("shopify_token", &["shpat_", "shpca_", "shppa_", "shpss_"], r"shp(?:at|ca|pa|ss)_[[:xdigit:]]{32,}"),
    kind("flutterwave_key", &["FLWSECK"], r"FLWSECK(?:_TEST)?-[[:alnum:]]{12,}(?:-X)?"),
    kind("shippo_token", &["shippo_"], r"shippo_(?:live|test)_[[:xdigit:]]{40,}"),
    kind("easypost_key", &["EZAK", "EZTK"], r"\bEZ[AT]K[[:alnum:]]{54}\b"),
    kind("duffel_token", &["duffel_"], r"duffel_(?:live|test)_[\w=-]{43,}"),
    // Messages
    kind("slack_token", &["xox"], r"(?:xoxe\.)?xox[abeprsocd]-[[:alnum:]-]{10,}"),
    kind("slack_token", &["xapp-"], r"\bxapp-\d-[[:alnum:]-]{20,}"),
    kind("slack_webhook", &["hooks.slack.com/"], r"hooks\.slack\.com/(?:services|workflows|triggers)/([[:alnum:]/+]{32,})"),
    kind("discord_webhook", &["/api/webhooks/"], r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{40,})"),
    kind("discord_token", &[".G"], r"\b[MNO][\w-]{23,27}\.G[\w-]{5}\.[\w-]{27,}"),
    kind("teams_webhook", &["/webhookb2/"], r"\.office\.com/webhookb2/([\w@/-]{70,})"),
    kind("telegram_bot_token", &["/bot"], r"/bot(\d+:[\w-]{20,})"),
    kind("telegram_bot_token", &[":A"], r"\b\d{6,16}:A[\w-]{33,}"),
    kind("twilio_sid", &["AC"], r"\bAC[[:xdigit:]]{32}\b"),
    kind("twilio_key", &["SK"], r"\bSK[[:xdigit:]]{32}\b"),
    kind("sendgrid_key", &["SG."], r"\bSG\.[\w-]{16,}\.[\w-]{32,}"),
    kind("mailgun_key", &["key-"], r"(?:^|[=:])(key-[[:xdigit:]]{32})\b"),
    kind("mailchimp_key", &["-us"], r"\b[[:xdigit:]]{32}-us\d\d?\b"),
    kind("brevo_key", &["xkeysib-", "xsmtpsib-"], r"x(?:key|smtp)sib-[[:xdigit:]]{64}-[[:alnum:]]{16,}"),
    kind("resend_key", &["re_"], r"\bre_[[:alnum:]]{8}_[[:alnum:]]{24}\b"),
    kind("facebook_token", &["EAA"], r"(?:^|[=:])(EAA[B-Z][[:alnum:]]{100,})(?:$|[&\\])"),
    // Monitoring
    kind("sentry_token", &["sntrys_", "sntryu_"], r"sntry[su]_[\w+/=]{60,}"),
    kind("sentry_address", &["sentry"], r"://([[:xdigit:]]{32}(?::[[:xdigit:]]{32})?)@[\w.-]*sentry[\w.:-]*/"),
    kind("grafana_token", &["glc_", "glsa_", "eyJrIjoi"], r"\b(?:glc_|glsa_|eyJrIjoi)[\w+/]{32,}=*"),
    kind("new_relic_key", &["NRAK-", "NRII-", "NRAA-"], r"NR(?:AK|II|AA)-[\w-]{27,}"),
    kind("dynatrace_token", &["dt0"], r"\bdt0[a-z]\d\d\.[[:alnum:]]{24}\.[[:alnum:]]{64}"),
    kind("posthog_key", &["phx_"], r"\bphx_[[:alnum:]]{40,}"),
    // Other services
    kind("linear_key", &["lin_api_", "lin_oauth_"], r"lin_(?:api|oauth)_[[:alnum:]]{40,}"),
    kind("notion_token", &["ntn_", "secret_"], r"\b(?:ntn_[[:alnum:]]{46}|secret_[[:alnum:]]{43})\b"),
    kind("figma_token", &["figd_"], r"\bfigd_[\w-]{40,}"),
    kind("postman_key", &["PMAK-"], r"PMAK-[[:xdigit:]]{24}-[[:xdigit:]]{34}"),
    kind("hubspot_token", &["pat-na", "pat-eu"], r"\bpat-(?:na|eu)\d-[[:xdigit:]-]{36}"),
    kind("typeform_token", &["tfp_"], r"\btfp_[\w.=-]{50,}"),
    kind("readme_key", &["rdme_"], r"\brdme_[[:alnum:]]{70}"),
    kind("contentful_token", &["CFPAT-"], r"CFPAT-[\w-]{40,}"),
    kind("frameio_token", &["fio-u-"], r"fio-u-[\w=-]{64}"),
    kind("adobe_secret", &["p8e-"], r"\bp8e-[\w-]{32,}"),
    kind("jwt", &["eyJ"], r"\beyJ[\w-]{8,}\.[\w-]{4,}\.[\w-]{4,}"),
];

pub const PRIVATE_KEY: &str = "private_key";

/// The kinds that take several words, and are looked for in the whole text.
#[rustfmt::skip]
pub const PHRASES: &[Kind] = &[
    // The body may be numbered, quoted, in a diff or cut short; a header without one is only a
    // mention.
    kind(
        PRIVATE_KEY,
        &["PRIVATE KEY"],
        r#"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:[\s\d"',<>+-]|\\[nr]|[\w-]+: [\w,. -]+\n|\n[!-~]+[:-]\d+[:-])*[[:alnum:]+/=]{16,})+(?:(?:[\s"',[:alnum:]+/=]|\\[nr]){0,80}-----END [A-Z ]*-----)?"#,
    ),
    // The end of a key, as `tail` shows it.
    kind(
        PRIVATE_KEY,
        &["PRIVATE KEY"],
        r#"(?:[[:alnum:]+/=]{40,}(?:[\s\d"',]|\\[nr])+)+(?:[[:alnum:]+/=]+(?:[\s\d"',]|\\[nr])+)?-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----"#,
    ),
    kind("bearer_token", &["earer"], r"\b[Bb]earer[ \t]+([\w.~+/-]{12,}=*)"),
    kind("basic_auth", &["Basic "], r#"(?i:authorization)["']?[:=, ]+["']?Basic +([[:alnum:]+/]{12,}=*)"#),
    kind("curl_password", &["curl "], r#"\bcurl (?:[^\n|;]|\\\n)*?(?:-u|--user)[ =]["']?[\w.@+-]+:([^\s"'`]+)"#),
];

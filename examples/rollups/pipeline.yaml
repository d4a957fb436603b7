# Hourly and daily totals of earthquakes, from GeoJSON features as the USGS publishes them.
# The feed sends an earthquake more than once. dedupe adds only the first copy, even if a later one is revised.
dedupe: {by: id, for: 7d}
routes:
  - writes:
      - write: update
        set: {pk: "DAY#{properties.time | date}", sk: TOTAL}
        add: {quakes: 1, magnitudes: "{properties.mag}", felt: "{properties.felt}"}
        max: {strongest: "{properties.mag}"}
        min: {shallowest: "{geometry.coordinates[2]}"}
        union: {networks: "{properties.net}"}
      - write: update
        set: {pk: "DAY#{properties.time | date}", sk: "HOUR#{properties.time | hour}"}
        add: {quakes: 1, magnitudes: "{properties.mag}"}
        max: {strongest: "{properties.mag}"}

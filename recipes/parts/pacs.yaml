# PACS has no test split, so a tenth of it is held out.
data: {root: data/pacs, download: pacs, validation: 0.1}
scenario: {domains: [photo, art_painting, cartoon, sketch]}

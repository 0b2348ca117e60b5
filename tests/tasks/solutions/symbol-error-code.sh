value=${1:-'IMPORT_RELINK_STRIDE=96'}
echo "$value" >> importer.env
